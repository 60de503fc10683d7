#include "flow/community_id.h"
#include "support/check.h"

/* The published baseline of Corelight's community-id-spec (baseline/baseline_deflt.json). */
static const struct {
    const char *client, *server, *id;
    uint16_t proto, client_port, server_port;
    bool is_bidirectional;
} vectors[] = {
    { "128.232.110.120", "66.35.250.204", "1:LQU9qZlK+B5F3KDmev6m5PMibrg=", 6, 34855, 80, true },
    { "2001:470:e5bf:dead:4957:2174:e82c:4887", "2607:f8b0:400c:c03::1a", "1:/qFaeAR+gFe1KYjMzVDsMv+wgU4=", 6,
      63943, 25, true },
    { "192.168.1.52", "8.8.8.8", "1:d/FP5EW3wiY1vCndhwleRRKHowQ=", 17, 54585, 53, true },
    { "192.168.170.8", "192.168.170.56", "1:MP2EtRCAUIZvTw6MxJHLV7N7JDs=", 132, 7, 7, true },
    { "10.1.12.1", "10.1.12.2", "1:KHlLkgoJW7ifUTyTSgyVfkFHzKw=", 46, 0, 0, true },
    { "192.168.0.89", "192.168.0.1", "1:X0snYXpgwiv9TZtqg64sgzUn6Dk=", 1, 8, 0, true },
    { "10.0.0.1", "10.0.0.2", "1:YHxtAirCG//0OzkcVAukqKQN9xM=", 1, 11, 0, false },
    { "fe80::200:86ff:fe05:80da", "fe80::260:97ff:fe07:69ea", "1:dGHyGvjMfljg6Bppwm3bg0LO8TY=", 58, 135, 136,
      true },
    { "fe80::260:97ff:fe07:69ea", "fe80::200:86ff:fe05:80da", "1:zavyT/cezQr1fmImYCwYnMXbgck=", 58, 135, 136,
      true },
    { "3ffe:507:0:1:200:86ff:fe05:80da", "3ffe:501:0:1001::2", "1:+TW+HtLHvV1xnGhV1lv7XoJrqQg=", 58, 128, 129,
      true },
    { "fe80::200:86ff:fe05:80da", "ff02::2", "1:hO+sN4H+MG5MY/8hIrXPqc4ZQz0=", 58, 133, 134, true },
    { "fe80::260:97ff:fe07:69ea", "ff02::1", "1:pkvHqCL88/tg1k4cPigmZXUtL00=", 58, 134, 133, true },
    { "3ffe:501:1800:2345::2", "3ffe:507:0:1:200:86ff:fe05:80da", "1:2ObVBgIn28oZvibYZhZMBgh7WdQ=", 58, 3, 0,
      false },
    { "3ffe:501:410:0:2c0:dfff:fe47:33e", "3ffe:507:0:1:200:86ff:fe05:80da",
      "1:hLZd0XGWojozrvxqE0dWB1iM6R0=", 58, 1, 4, false },
};

static void test_published_vectors_in_both_directions(void **)
{
    for (size_t i = 0; i < sizeof(vectors) / sizeof(vectors[0]); i++) {
        for (int side = 0; side <= vectors[i].is_bidirectional; side++) {
            flow_t flow = { .proto = vectors[i].proto };
            assert_true(addr_parse(vectors[i].client, &flow.addr[side]));
            assert_true(addr_parse(vectors[i].server, &flow.addr[!side]));
            flow.port[side] = vectors[i].client_port;
            flow.port[!side] = vectors[i].server_port;
            char id[COMMUNITY_ID_SIZE];
            community_id_compute(&flow, id);
            assert_string_equal(id, vectors[i].id);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(test_published_vectors_in_both_directions) };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
