/* Validation and normalization of host names that come from the network. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "dissect/status.h"

enum {
    HOST_NAME_MAX_LENGTH = 253,
    HOST_NAME_SIZE = HOST_NAME_MAX_LENGTH + 1
};

/** Writes `text` to `name` in lower case, without surrounding white space, a port or a final dot. The result
 * has only letters, digits, '-', '_' and '.', and does not start with '-', so no output format has to escape
 * it. Returns DISSECT_FOUND, DISSECT_NO_NAME or DISSECT_INVALID_NAME. */
dissect_status_t host_name_normalize(const uint8_t *text, size_t length, char name[HOST_NAME_SIZE]);
