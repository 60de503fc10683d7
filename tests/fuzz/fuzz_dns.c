/* Fuzzes the DNS response parser, as a datagram and as a TCP stream, and adds the results to a small cache.
 */
#include "dissect/dns_response.h"
#include "flow/names/dns_cache.h"
#include "fuzz/fuzzer.h"
#include "fuzz/name_checks.h"

enum {
    CACHE_MEMORY = 2000
};

static void add_to_cache(void *cache, const dissect_result_t *result)
{
    check_result(nullptr, result);
    if (result->status != DISSECT_FOUND)
        return;
    const addr_t client = {};
    dns_cache_add_response(cache, &client, result, NS_PER_S);
    g_autofree char *name =
        dns_cache_lookup(cache, &client, &result->addresses[result->address_count - 1].addr, NS_PER_S);
    g_assert(g_strcmp0(name, result->name) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const name_handler_t handler = { add_to_cache, dns_cache_new(CACHE_MEMORY) };
    dns_parse_response(data, size, &handler);
    reassembly_t reassembly = {};
    size_t split_offset = size / 2;
    if (dns_add_tcp_segment(&reassembly, split_offset, data + split_offset, size - split_offset, &handler))
        dns_add_tcp_segment(&reassembly, 0, data, split_offset, &handler);
    reassembly_clear(&reassembly);
    dns_cache_free(handler.context);
    return 0;
}
