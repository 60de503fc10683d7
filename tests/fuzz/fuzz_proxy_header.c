/* Fuzzes the PROXY protocol header parser. */
#include <glib.h>

#include "dissect/proxy_header.h"
#include "fuzz/fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t header_length, unused_length;
    if (proxy_header_parse(data, size, &header_length) != DISSECT_FOUND)
        return 0;
    g_assert(header_length > 0 && header_length <= size);
    for (size_t length = 0; length < header_length; length++)
        g_assert(proxy_header_parse(data, length, &unused_length) == DISSECT_INCOMPLETE);
    return 0;
}
