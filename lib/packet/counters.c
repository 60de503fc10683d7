#include "packet/counters.h"

#define AS_ROW(name, help) { #name, help, offsetof(counters_t, name) },
static const counter_info_t counter_table[COUNTER_COUNT] = { PACKET_COUNTERS(AS_ROW) };

const counter_info_t *counter_get_info(counter_t counter)
{
    return &counter_table[counter];
}

uint64_t counters_get(const counters_t *counters, counter_t counter)
{
    return *(const uint64_t *)((const char *)counters + counter_table[counter].offset);
}

void counters_add(counters_t *counters, counter_t counter, uint64_t amount)
{
    *(uint64_t *)((char *)counters + counter_table[counter].offset) += amount;
}

void counters_add_ethertype(counters_t *counters, uint16_t ethertype)
{
    if (counters->non_ip_vote_count == 0)
        counters->non_ip_ethertype = ethertype;
    if (ethertype != counters->non_ip_ethertype)
        counters->non_ip_vote_count--;
    else if (counters->non_ip_vote_count < UINT16_MAX)
        counters->non_ip_vote_count++;
}

void counters_merge(counters_t *sum, const counters_t *addend)
{
    if (addend->non_ip_vote_count > sum->non_ip_vote_count || sum->non_ip == 0) {
        sum->non_ip_ethertype = addend->non_ip_ethertype;
        sum->non_ip_vote_count = addend->non_ip_vote_count;
    }
    for (counter_t counter = 0; counter < COUNTER_COUNT; counter++)
        counters_add(sum, counter, counters_get(addend, counter));
}
