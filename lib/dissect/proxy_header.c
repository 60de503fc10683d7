#include "dissect/proxy_header.h"

#include <string.h>

#include "packet/byte_reader.h"

enum {
    V1_MAX_LENGTH = 107,
    V2_SIGNATURE_SIZE = 12,
    V2_FIXED_SIZE = 16
};

/* True if `data` and `signature` are equal up to the length of the shorter one. */
static bool matches_signature(const uint8_t *data, size_t length, const char *signature, size_t size)
{
    return memcmp(data, signature, MIN(length, size)) == 0;
}

static dissect_status_t parse_version_1(const uint8_t *data, size_t length, size_t *header_length)
{
    const uint8_t *line_end = memmem(data, MIN(length, V1_MAX_LENGTH), "\r\n", 2);
    if (!line_end)
        return length < V1_MAX_LENGTH ? DISSECT_INCOMPLETE : DISSECT_MISMATCH;
    *header_length = line_end + 2 - data;
    return DISSECT_FOUND;
}

static dissect_status_t parse_version_2(const uint8_t *data, size_t length, size_t *header_length)
{
    if (length < V2_FIXED_SIZE)
        return DISSECT_INCOMPLETE;
    if (data[V2_SIGNATURE_SIZE] >> 4 != 2)
        return DISSECT_MISMATCH;
    *header_length = V2_FIXED_SIZE + load_be16(data + V2_FIXED_SIZE - 2);
    return *header_length <= length ? DISSECT_FOUND : DISSECT_INCOMPLETE;
}

dissect_status_t proxy_header_parse(const uint8_t *data, size_t length, size_t *header_length)
{
    if (length > 0 && !proxy_header_can_start_with(data[0]))
        return DISSECT_MISMATCH;
    if (matches_signature(data, length, "PROXY TCP", strlen("PROXY TCP")) ||
        matches_signature(data, length, "PROXY UNKNOWN", strlen("PROXY UNKNOWN")))
        return parse_version_1(data, length, header_length);
    if (matches_signature(data, length, "\r\n\r\n\0\r\nQUIT\n", V2_SIGNATURE_SIZE))
        return parse_version_2(data, length, header_length);
    return DISSECT_MISMATCH;
}
