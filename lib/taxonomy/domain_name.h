/* Domain names, as users type them in filters, rules and the service catalog. */
#pragma once

#include <string.h>

#include "base/error.h"

enum {
    DOMAIN_NAME_SIZE = 254 /* 253 bytes and the terminator. */
};

/** Converts `text` to the form of a stored server name: lower case, Punycode, and without a leading "*." or
 * "." or a final dot. Fails with NTC_EINPUT if it is not a domain name; an IP address is not one. */
int domain_name_parse(const char *text, char out[DOMAIN_NAME_SIZE], ntc_error_t *err);

/** Returns the suffix of `name` that is its registrable domain, or nullptr if it has none. */
const char *domain_name_get_registrable(const char *name);

/** Returns `name` without its first label, or nullptr if it has only one label. */
static inline const char *domain_name_get_parent(const char *name)
{
    const char *dot = strchr(name, '.');
    return dot ? dot + 1 : nullptr;
}
