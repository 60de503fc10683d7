#include "base/rng.h"
#include "label/rule_set.h"
#include "support/check.h"

static void set_condition(flow_filter_t *filter, const char *name, formatted_text_t operand)
{
    ntc_error_t err;
    assert_int_equal(filter_parse_operand(filter, filter_find_condition(name), operand.text, &err), NTC_OK);
}

/* The values come from small sets, so that many rules overlap. */
static flow_filter_t make_random_match(rng_t *rng)
{
    flow_filter_t match = {};
    unsigned a = rng_next_below(rng, 64), b = rng_next_below(rng, 64), width = rng_next_below(rng, 8);
    if (rng_next_below(rng, 50) == 0)
        return (flow_filter_t){ .connection_id = 1 + a };
    if (rng_next_below(rng, 3) == 0)
        set_condition(&match, "domain",
                      width % 2 ? format_text("d%u.org", a % 8)
                                : format_text("h%u.d%u.org,d%u.net", a % 4, b % 8, width));
    if (rng_next_below(rng, 2) == 0)
        set_condition(&match, "host",
                      width % 2 ? format_text("10.0.0.%u/%u", a, 25 + width)
                                : format_text("10.0.0.%u-10.0.0.%u,::%x", a, a + width, b));
    if (rng_next_below(rng, 2) == 0)
        set_condition(&match, "port", format_text("%u,%u-%u", a, b, b + width));
    match.has_proto = rng_next_below(rng, 3) == 0;
    match.proto = a % 3;
    match.has_since = rng_next_below(rng, 4) == 0;
    match.since_ns = (int64_t)a - 32;
    match.has_until = rng_next_below(rng, 4) == 0 || filter_count_conditions(&match) == 0;
    match.until_ns = match.since_ns + b;
    return match;
}

static flow_record_t make_random_record(rng_t *rng, formatted_text_t *name)
{
    flow_record_t record = { .id = 1 + rng_next_below(rng, 1000), .flow.proto = rng_next_below(rng, 3) };
    *name = format_text("h%u.d%u.org", (unsigned)rng_next_below(rng, 8), (unsigned)rng_next_below(rng, 16));
    record.flow.server_name = rng_next_below(rng, 2) ? name->text : nullptr;
    record.flow.first_ns = (int64_t)rng_next_below(rng, 128) - 64;
    record.flow.last_ns = record.flow.first_ns + rng_next_below(rng, 8);
    for (int side = 0; side < SIDE_COUNT; side++) {
        uint8_t host = rng_next_below(rng, 128);
        record.flow.addr[side] =
            record.id % 4 ? addr_from_v4((uint8_t[]){ 10, 0, 0, host }) : addr_from_integer(host);
        record.flow.port[side] = rng_next_below(rng, 128);
    }
    return record;
}

static const rule_t *find_by_linear_search(const rule_t *rules, size_t count, const flow_record_t *record)
{
    const rule_t *best_rule = nullptr;
    filter_specificity_t best = {};
    for (const rule_t *rule = rules; rule < rules + count; rule++) {
        if (!filter_matches(&rule->match, record))
            continue;
        filter_specificity_t specificity = filter_get_specificity(&rule->match);
        if (!best_rule || filter_compare_specificity(&specificity, &best) <= 0) {
            best_rule = rule;
            best = specificity;
        }
    }
    return best_rule;
}

static void test_index_agrees_with_linear_search(void **)
{
    rng_t rng = { 1 };
    size_t match_count = 0;
    for (size_t rule_count = 0; rule_count < 1000; rule_count += 1 + rule_count / 2) {
        GArray *rules = g_array_new(false, false, sizeof(rule_t));
        for (size_t i = 0; i < rule_count; i++)
            g_array_append_vals(rules, &(rule_t){ (int64_t)i + 1, "A", make_random_match(&rng) }, 1);
        rule_set_t *set = rule_set_new(rules);
        for (int i = 0; i < 1000; i++) {
            formatted_text_t name;
            flow_record_t record = make_random_record(&rng, &name);
            const rule_t *expected = find_by_linear_search((const rule_t *)rules->data, rule_count, &record);
            assert_ptr_equal(rule_set_find(set, &record), expected);
            match_count += expected != nullptr;
        }
        rule_set_unref(set);
    }
    assert_true(match_count > 5000);
}

static void test_equal_lists_have_one_canonical_form(void **)
{
    flow_filter_t a = {}, b = {};
    set_condition(&a, "host", format_text("10.0.0.9, 10.0.1.0 - 10.0.1.255,10.0.1.7,10.0.0.3-10.0.0.4"));
    set_condition(&b, "host", format_text("10.0.1.1/24,10.0.0.3-10.0.0.4,10.0.0.9/32"));
    assert_ptr_equal(a.hosts, b.hosts);
    assert_string_equal(a.hosts->text, "10.0.0.3-10.0.0.4,10.0.0.9,10.0.1.0/24");
    set_condition(&a, "host", format_text("::/0,10.0.0.1"));
    assert_string_equal(a.hosts->text, "::/0");
    set_condition(&a, "domain", format_text("*.B.example.,a.example,b.example"));
    assert_string_equal(a.domains->text, "a.example,b.example");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_index_agrees_with_linear_search),
        cmocka_unit_test(test_equal_lists_have_one_canonical_form),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
