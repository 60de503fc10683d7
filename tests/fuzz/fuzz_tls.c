/* Fuzzes the ClientHello parser, with and without record headers. */
#include "dissect/tls_client_hello.h"
#include "fuzz/fuzzer.h"
#include "fuzz/name_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_prefixes(tls_parse_records, data, size);
    check_prefixes(tls_parse_client_hello, data, size);
    return 0;
}
