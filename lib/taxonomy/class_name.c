#include "taxonomy/class_name.h"

#include <glib.h>

#include "base/text.h"

int class_name_check(const char *name, ntc_error_t *err)
{
    size_t length = strlen(name);
    g_autofree char *printable = text_escape_unprintable(name);
    if (length == 0 || length > CLASS_NAME_MAX_BYTES)
        return ntc_fail(err, NTC_EINPUT, "the name of a class must have 1 to %d bytes", CLASS_NAME_MAX_BYTES);
    if (strcmp(printable, name) != 0)
        return ntc_fail(err, NTC_EINPUT, "the name '%s' has control characters or is not UTF-8", printable);
    if (name[0] == ' ' || name[length - 1] == ' ')
        return ntc_fail(err, NTC_EINPUT, "the name '%s' starts or ends with a space", name);
    if (g_ascii_strcasecmp(name, CLASS_UNKNOWN) == 0)
        return ntc_fail(err, NTC_EINPUT,
                        CLASS_UNKNOWN " is reserved for flows without a confident prediction");
    return NTC_OK;
}
