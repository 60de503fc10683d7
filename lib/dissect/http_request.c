#include "dissect/http_request.h"

#include <glib.h>
#include <string.h>

enum {
    MIN_METHOD_LENGTH = 3,
    MAX_METHOD_LENGTH = 24
};

typedef struct {
    const uint8_t *data;
    size_t length;
} text_span_t;

static text_span_t skip_bytes(text_span_t span, size_t count)
{
    return (text_span_t){ span.data + count, span.length - count };
}

/* Moves the first line of *input, without its LF or CRLF, to *line. Returns false if it is incomplete. */
static bool read_line(text_span_t *input, text_span_t *line)
{
    const uint8_t *end = memchr(input->data, '\n', input->length);
    if (!end)
        return false;
    size_t length = end - input->data;
    *line = (text_span_t){ input->data, length - (length > 0 && end[-1] == '\r') };
    *input = skip_bytes(*input, length + 1);
    return true;
}

/* Any upper-case token is a method, because WebDAV and other extensions define many. */
static size_t get_method_length(const uint8_t *data, size_t length)
{
    size_t count = 0;
    while (count < MIN(length, MAX_METHOD_LENGTH) &&
           (g_ascii_isupper(data[count]) || (count > 0 && (data[count] == '-' || data[count] == '_'))))
        count++;
    return count;
}

/* Removes the protocol version from the end of *target. Returns false if it is not HTTP/1. Like many servers,
 * it accepts a missing minor version, and any number of spaces. */
static bool strip_version(text_span_t *target)
{
    static constexpr char prefix[] = "HTTP/1.";
    while (target->length > 0 && target->data[target->length - 1] == ' ')
        target->length--;
    target->length -= target->length > 0 && g_ascii_isdigit(target->data[target->length - 1]);
    if (target->length < strlen(prefix))
        return false;
    target->length -= strlen(prefix);
    return memcmp(target->data + target->length, prefix, strlen(prefix)) == 0;
}

static dissect_status_t parse_absolute_url(text_span_t url, char name[HOST_NAME_SIZE])
{
    size_t scheme_length = 0;
    while (scheme_length < url.length && g_ascii_isalpha(url.data[scheme_length]))
        scheme_length++;
    url = skip_bytes(url, scheme_length);
    if (url.length < 3 || memcmp(url.data, "://", 3) != 0)
        return DISSECT_NO_NAME;
    size_t start = 3, end = start;
    for (; end < url.length && url.data[end] != '/' && url.data[end] != '?' && url.data[end] != '#'; end++)
        if (url.data[end] == '@') /* The user name and password precede it. */
            start = end + 1;
    return host_name_normalize(url.data + start, end - start, name);
}

static bool is_host_header(text_span_t line)
{
    return line.length >= strlen("host:") && line.data[strlen("host")] == ':' &&
           g_ascii_strncasecmp((const char *)line.data, "host", strlen("host")) == 0;
}

dissect_status_t http_parse_request(const uint8_t *data, size_t length, char name[HOST_NAME_SIZE],
                                    bool *is_connect)
{
    size_t method_length = get_method_length(data, length);
    if (method_length == length)
        return DISSECT_INCOMPLETE;
    if (method_length < MIN_METHOD_LENGTH || data[method_length] != ' ')
        return DISSECT_MISMATCH;
    text_span_t input = skip_bytes((text_span_t){ data, length }, method_length + 1), target, line;
    if (!read_line(&input, &target))
        return memchr(data, '\0', length) ? DISSECT_MISMATCH : DISSECT_INCOMPLETE;
    if (memchr(target.data, '\0', target.length) || !strip_version(&target))
        return DISSECT_MISMATCH;

    *is_connect = method_length == strlen("CONNECT") && memcmp(data, "CONNECT", method_length) == 0;
    dissect_status_t status =
        *is_connect ? host_name_normalize(target.data, target.length, name) : DISSECT_INVALID_NAME;
    if (status != DISSECT_INVALID_NAME)
        return status;
    while (read_line(&input, &line)) {
        if (line.length == 0)
            return parse_absolute_url(target, name);
        if (is_host_header(line)) {
            text_span_t value = skip_bytes(line, strlen("host:"));
            return host_name_normalize(value.data, value.length, name);
        }
    }
    return DISSECT_INCOMPLETE;
}

size_t http_get_header_length(const uint8_t *data, size_t length)
{
    text_span_t input = { data, length }, line;
    while (read_line(&input, &line))
        if (line.length == 0)
            return length - input.length;
    return 0;
}
