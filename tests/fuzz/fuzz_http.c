/* Fuzzes the HTTP request parser. */
#include "dissect/http_request.h"
#include "fuzz/fuzzer.h"
#include "fuzz/name_checks.h"

static dissect_status_t parse_request(const uint8_t *data, size_t length, char name[HOST_NAME_SIZE])
{
    bool is_connect;
    g_assert(http_get_header_length(data, length) <= length);
    return http_parse_request(data, length, name, &is_connect);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_prefixes(parse_request, data, size);
    return 0;
}
