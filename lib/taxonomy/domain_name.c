#include "taxonomy/domain_name.h"

#include <glib.h>
#include <libpsl.h>

#include "base/text.h"

enum {
    LABEL_MAX_BYTES = 63
};

/** Copies `length` bytes in lower case. Returns false unless they are valid labels, of which the last is not
 * a number. */
static bool copy_labels(const char *name, size_t length, char out[DOMAIN_NAME_SIZE])
{
    if (length >= DOMAIN_NAME_SIZE)
        return false;
    size_t label_length = 0;
    bool is_numeric = true;
    for (size_t i = 0; i < length; i++) {
        char byte = name[i];
        out[i] = g_ascii_isupper(byte) ? g_ascii_tolower(byte) : byte;
        if (byte == '.' && label_length > 0) {
            label_length = 0;
            is_numeric = true;
        } else if ((g_ascii_isalnum(byte) || byte == '-' || byte == '_') && label_length < LABEL_MAX_BYTES) {
            label_length++;
            is_numeric = is_numeric && g_ascii_isdigit(byte);
        } else {
            return false;
        }
    }
    out[length] = '\0';
    return !is_numeric;
}

int domain_name_parse(const char *text, char out[DOMAIN_NAME_SIZE], ntc_error_t *err)
{
    const char *name = text + (text[0] == '*' && text[1] == '.' ? 2 : text[0] == '.');
    g_autofree char *punycode =
        !g_str_is_ascii(name) && g_utf8_validate(name, -1, nullptr) ? g_hostname_to_ascii(name) : nullptr;
    name = punycode ?: name;
    size_t length = strlen(name);
    if (copy_labels(name, length - (length > 0 && name[length - 1] == '.'), out))
        return NTC_OK;
    g_autofree char *printable = text_escape_unprintable(text);
    return ntc_fail(err, NTC_EINPUT, "'%.300s' is not a domain name such as example.com", printable);
}

/* The list that is compiled into libpsl: it needs no file, and gives the same result on every run. */
const char *domain_name_get_registrable(const char *name)
{
    return psl_registrable_domain(psl_builtin(), name);
}
