#include "dissect/host_name.h"

#include <glib.h>
#include <string.h>

/* Matches "[...]" with any suffix, and a bare address with an optional zone. */
static bool is_ipv6_literal(const uint8_t *text, size_t length)
{
    if (text[0] == '[')
        return memchr(text, ']', length) && memchr(text, ':', length);
    size_t colon_count = 0;
    for (size_t i = 0; i < length && text[i] != '%'; i++) {
        if (text[i] != ':' && text[i] != '.' && !g_ascii_isxdigit(text[i]))
            return false;
        colon_count += text[i] == ':';
    }
    return colon_count >= 2;
}

static size_t get_length_without_port(const uint8_t *text, size_t length)
{
    size_t port_start = length;
    while (port_start > 0 && g_ascii_isdigit(text[port_start - 1]))
        port_start--;
    return port_start > 0 && text[port_start - 1] == ':' ? port_start - 1 : length;
}

/* URL parsers read a host whose last label is a decimal or hexadecimal number as an IPv4 address. */
static bool is_number(const char *label)
{
    bool is_hexadecimal = label[0] == '0' && label[1] == 'x';
    for (const char *digit = is_hexadecimal ? label + 2 : label; *digit; digit++)
        if (!(is_hexadecimal ? g_ascii_isxdigit(*digit) : g_ascii_isdigit(*digit)))
            return false;
    return true;
}

dissect_status_t host_name_normalize(const uint8_t *text, size_t length, char name[HOST_NAME_SIZE])
{
    while (length > 0 && g_ascii_isspace(text[length - 1]))
        length--;
    for (; length > 0 && g_ascii_isspace(text[0]); length--)
        text++;
    if (length == 0 || is_ipv6_literal(text, length))
        return DISSECT_NO_NAME;
    length = get_length_without_port(text, length);
    if (length > 0 && text[length - 1] == '.')
        length--;
    if (length == 0)
        return DISSECT_NO_NAME;
    if (length > HOST_NAME_MAX_LENGTH || text[0] == '-' || text[length - 1] == '.')
        return DISSECT_INVALID_NAME;

    size_t label_start = 0;
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '.' && i > label_start)
            label_start = i + 1;
        else if (!g_ascii_isalnum(text[i]) && text[i] != '-' && text[i] != '_')
            return DISSECT_INVALID_NAME;
        name[i] = g_ascii_isupper(text[i]) ? text[i] - 'A' + 'a' : text[i];
    }
    name[length] = '\0';
    return is_number(name + label_start) ? DISSECT_NO_NAME : DISSECT_FOUND;
}
