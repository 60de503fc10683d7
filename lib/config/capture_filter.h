/* Validates capture.filter, with the same result inside and outside the service's sandbox. */
#pragma once

#include "base/error.h"

/** Fails if `filter` does not compile for link_type (DLT_EN10MB and so on), or if it needs DNS. */
int capture_filter_check(const char *filter, int link_type, ntc_error_t *err);
/** Checks `filter` for the link type of each existing interface in `interfaces`, the value of
 * capture.interfaces. */
int capture_filter_check_interfaces(const char *filter, const char *interfaces, ntc_error_t *err);
