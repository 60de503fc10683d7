#include <glib.h>
#include <stdio.h>

#include "base/rng.h"
#include "flow/names/dns_cache.h"
#include "support/check.h"

static const addr_t client = { { 1 } };

static addr_t make_server(uint32_t index)
{
    return addr_from_v4((const uint8_t *)&index);
}

static unsigned add_response(dns_cache_t *cache, const char *name, uint32_t server_index, int64_t time_s)
{
    dns_address_t address = { make_server(server_index), .ttl_s = 60 };
    return dns_cache_add_response(cache, &client,
                                  &(dissect_result_t){ DISSECTOR_DNS, DISSECT_FOUND, name, &address, 1 },
                                  time_s * NS_PER_S);
}

static bool has_name(dns_cache_t *cache, const char *expected, uint32_t server_index, int64_t time_s)
{
    addr_t server = make_server(server_index);
    g_autofree char *name = dns_cache_lookup(cache, &client, &server, time_s * NS_PER_S);
    return g_strcmp0(name, expected) == 0;
}

static void test_lookup_does_not_depend_on_insertion_order(void **)
{
    static const char *const names[] = { "a.example", "b.example", "a.example", "c.example", "c.example" };
    for (uint64_t seed = 0; seed < 500; seed++) {
        rng_t rng = rng_from_seed(seed, 0);
        unsigned order[G_N_ELEMENTS(names)] = {};
        for (unsigned i = 0; i < G_N_ELEMENTS(names); i++) {
            unsigned other_index = rng_next_below(&rng, i + 1);
            order[i] = order[other_index];
            order[other_index] = i;
        }
        dns_cache_t *cache = dns_cache_new(DNS_CACHE_MAX_MEMORY);
        for (unsigned i = 0; i < G_N_ELEMENTS(names); i++)
            add_response(cache, names[order[i]], 0, 10 + 2 * order[i]);
        assert_true(has_name(cache, nullptr, 0, 9));
        for (unsigned i = 0; i < G_N_ELEMENTS(names); i++)
            assert_true(has_name(cache, names[i], 0, 11 + 2 * i));
        dns_cache_free(cache);
    }
}

static void test_oldest_entries_are_evicted_and_counted(void **)
{
    static constexpr uint32_t RESPONSE_COUNT = 20000;
    dns_cache_t *cache = dns_cache_new(1 << 20);
    unsigned evicted_count = 0;
    for (uint32_t i = 0; i < RESPONSE_COUNT; i++)
        evicted_count += add_response(cache, "www.example.org", i, 0);
    assert_in_range(RESPONSE_COUNT - evicted_count, 5000, 10000);
    for (uint32_t i = 0; i < RESPONSE_COUNT; i++)
        assert_true(has_name(cache, i < evicted_count ? nullptr : "www.example.org", i, 1));
    dns_cache_free(cache);
}

static void test_expired_and_repeated_entries_cause_no_evictions(void **)
{
    dns_cache_t *cache = dns_cache_new(1 << 20);
    for (uint32_t i = 0; i < 20000; i++) {
        char name[32];
        snprintf(name, sizeof(name), "host%u.example", i);
        assert_int_equal(add_response(cache, name, i + 1, i), 0);
        assert_int_equal(add_response(cache, name, 0, i), 0);
        assert_true(has_name(cache, name, 0, i));
    }
    dns_cache_free(cache);
}

static void test_response_with_outlier_timestamp_expires_nothing(void **)
{
    dns_cache_t *cache = dns_cache_new(DNS_CACHE_MAX_MEMORY);
    add_response(cache, "a.example", 1, 10);
    add_response(cache, "b.example", 2, 1000000);
    add_response(cache, "c.example", 3, 11);
    assert_true(has_name(cache, "a.example", 1, 12));
    dns_cache_free(cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_lookup_does_not_depend_on_insertion_order),
        cmocka_unit_test(test_response_with_outlier_timestamp_expires_nothing),
        cmocka_unit_test(test_oldest_entries_are_evicted_and_counted),
        cmocka_unit_test(test_expired_and_repeated_entries_cause_no_evictions),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
