/* The parser and formatter of each setting type. */
#include <grp.h>
#include <inttypes.h>
#include <net/if.h>
#include <pcap/pcap.h>
#include <string.h>

#include "base/parse.h"
#include "config/capture_filter.h"
#include "config/schema.h"
#include "record/operand_list.h"

typedef struct {
    int64_t factor;
    const char *name;
} display_unit_t;

/* Formats `quantity` in the first element of the array `unit` whose factor divides it. One such element must
 * exist. */
static char *format_in_units(int64_t quantity, const display_unit_t *unit)
{
    if (quantity == 0)
        return g_strdup("0");
    while (quantity % unit->factor != 0)
        unit++;
    return g_strdup_printf("%" PRId64 "%s", quantity / unit->factor, unit->name);
}

static char *format_duration(const void *value)
{
    static const display_unit_t units[] = {
        { 86400 * NS_PER_S, "d" },
        { 3600 * NS_PER_S, "h" },
        { NS_PER_S, "s" },
        { NS_PER_MS, "ms" },
    };
    int64_t ns = *(const int64_t *)value;
    return ns % NS_PER_MS ? g_strdup_printf("%.9fs", clock_ns_to_seconds(ns)) : format_in_units(ns, units);
}

static char *format_size(const void *value)
{
    static const display_unit_t units[] = {
        { 1000000000, " GB" }, { 1000000, " MB" },  { 1 << 30, " GiB" }, { 1 << 20, " MiB" },
        { 1000, " kB" },       { 1 << 10, " KiB" }, { 1, " B" },
    };
    return format_in_units(*(const int64_t *)value, units);
}

static int check_range(const setting_t *setting, const char *text, int64_t quantity, ntc_error_t *err)
{
    if ((quantity >= setting->min && quantity <= setting->max) || (quantity == 0 && setting->allows_zero))
        return NTC_OK;
    g_autofree char *min = setting->type->format(&setting->min);
    g_autofree char *max = setting->type->format(&setting->max);
    return ntc_fail(err, NTC_EINPUT, "'%s' is not between %s and %s", text, min, max);
}

static int parse_duration_setting(const setting_t *setting, const char *text, void *value, ntc_error_t *err)
{
    int ret = setting->deletes_data ? parse_check_duration_unit(text, err) : NTC_OK;
    if (ret == NTC_OK)
        ret = parse_duration(text, value, err);
    return ret == NTC_OK ? check_range(setting, text, *(int64_t *)value, err) : ret;
}

static int parse_size_setting(const setting_t *setting, const char *text, void *value, ntc_error_t *err)
{
    int ret = setting->deletes_data ? parse_check_size_unit(text, err) : NTC_OK;
    if (ret == NTC_OK)
        ret = parse_size(text, value, err);
    return ret == NTC_OK ? check_range(setting, text, *(int64_t *)value, err) : ret;
}

static int parse_count_setting(const setting_t *setting, const char *text, void *value, ntc_error_t *err)
{
    g_autoptr(GString) digits = g_string_new(text);
    if (g_regex_match_simple("^[1-9]\\d{0,2}(,\\d{3})+$", text, G_REGEX_RAW, 0))
        g_string_replace(digits, ",", "", 0);
    int64_t count;
    int ret = parse_integer(digits->str, setting->min, setting->max, &count, err);
    if (ret == NTC_OK)
        *(uint32_t *)value = count;
    return ret;
}

static char *format_count(const void *value)
{
    return g_strdup_printf("%" PRIu32, *(const uint32_t *)value);
}

static int parse_bool_setting(const setting_t *, const char *text, void *value, ntc_error_t *err)
{
    return parse_bool(text, value, err);
}

static char *format_bool(const void *value)
{
    return g_strdup(*(const bool *)value ? "yes" : "no");
}

static const char *const fanout_mode_names[] = { [FANOUT_MODE_HOSTS] = "hosts",
                                                 [FANOUT_MODE_FLOWS] = "flows" };

static int parse_fanout_mode_setting(const setting_t *, const char *text, void *value, ntc_error_t *err)
{
    for (size_t i = 0; i < G_N_ELEMENTS(fanout_mode_names); i++) {
        if (g_ascii_strcasecmp(text, fanout_mode_names[i]) == 0) {
            *(fanout_mode_t *)value = i;
            return NTC_OK;
        }
    }
    return ntc_fail(err, NTC_EINPUT, "'%s' is neither hosts nor flows", text);
}

static char *format_fanout_mode(const void *value)
{
    return g_strdup(fanout_mode_names[*(const fanout_mode_t *)value]);
}

static int parse_string_setting(const setting_t *setting, const char *text, void *value, ntc_error_t *err)
{
    if (g_strlcpy(value, text, setting->size) >= setting->size)
        return ntc_fail(err, NTC_EINPUT, "longer than the limit of %zu bytes", setting->size - 1);
    return NTC_OK;
}

static char *format_string(const void *value)
{
    return g_strdup(value);
}

char **config_split_link(const char *link)
{
    bool is_interface_name = strchr(link, '+') && if_nametoindex(link) != 0;
    return g_strsplit(link, "+", is_interface_name ? 1 : -1);
}

static int check_interface(const char *name, GPtrArray *previous_names, ntc_error_t *err)
{
    if (!*name)
        return ntc_fail(err, NTC_EINPUT,
                        "'+' needs an interface on each side and no spaces, as in eth1+eth2");
    if (strlen(name) >= IF_NAMESIZE)
        return ntc_fail(err, NTC_ENOTFOUND,
                        "there is no interface '%s': names have at most %d bytes; 'ip link' lists them", name,
                        IF_NAMESIZE - 1);
    if (g_ptr_array_find_with_equal_func(previous_names, name, g_str_equal, nullptr))
        return ntc_fail(err, NTC_EINPUT, "%s is listed twice", name);
    if (previous_names->len > 0 && (g_str_equal(name, "any") || g_str_equal(previous_names->pdata[0], "any")))
        return ntc_fail(err, NTC_EINPUT, "'any' covers every interface, so others would be counted twice");
    if (previous_names->len == CONFIG_MAX_INTERFACES)
        return ntc_fail(err, NTC_EINPUT, "more than the limit of %d interfaces", CONFIG_MAX_INTERFACES);
    return NTC_OK;
}

static int parse_interfaces_setting(const setting_t *setting, const char *text, void *value, ntc_error_t *err)
{
    g_auto(GStrv) tokens = g_strsplit_set(text, " \t,;\"'[]", -1);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autoptr(GPtrArray) all_ports = g_ptr_array_new_with_free_func(g_free);
    for (char **token = tokens; *token; token++) {
        if (!**token)
            continue;
        g_auto(GStrv) ports = config_split_link(*token);
        for (char **port = ports; *port; port++) {
            int ret = check_interface(*port, all_ports, err);
            if (ret != NTC_OK)
                return ret;
            g_ptr_array_add(all_ports, g_strdup(*port));
        }
        g_ptr_array_add(names, *token);
    }
    g_ptr_array_add(names, nullptr);
    g_autofree char *list = g_strjoinv(" ", (char **)names->pdata);
    return parse_string_setting(setting, list, value, err);
}

/* Validates the filter for DLT_EN10MB. Valid syntax depends on the link type, so it is compiled again for
 * each capture handle. */
static int parse_filter_setting(const setting_t *setting, const char *text, void *value, ntc_error_t *err)
{
    int ret = parse_string_setting(setting, text, value, err);
    if (ret != NTC_OK || !*text)
        return ret;
    return capture_filter_check(text, DLT_EN10MB, err);
}

static int parse_group_setting(const setting_t *setting, const char *text, void *value, ntc_error_t *err)
{
    if (*text && !getgrnam(text))
        return ntc_fail(err, NTC_EINPUT, "there is no group '%s'", text);
    return parse_string_setting(setting, text, value, err);
}

static int parse_collector_setting(const setting_t *setting, const char *text, void *value, ntc_error_t *err)
{
    int ret = *text ? collector_address_parse(text, &(collector_address_t){}, err) : NTC_OK;
    return ret == NTC_OK ? parse_string_setting(setting, text, value, err) : ret;
}

static int parse_networks_setting(const setting_t *, const char *text, void *value, ntc_error_t *err)
{
    g_auto(GStrv) tokens = g_strsplit_set(text, " \t,", -1);
    g_autoptr(GString) list = g_string_new(nullptr);
    for (char **token = tokens; *token; token++)
        if (**token)
            g_string_append_printf(list, "%s%s", list->len ? "," : "", *token);
    if (list->len == 0)
        return ntc_fail(err, NTC_EINPUT, "expected at least one prefix, such as 192.0.2.0/24");
    return operand_list_parse_hosts(list->str, value, err);
}

static char *format_networks(const void *value)
{
    const operand_list_t *networks = *(const operand_list_t *const *)value;
    return g_strdelimit(g_strdup(networks->text), ",", ' ');
}

const setting_type_t setting_type_networks = { parse_networks_setting, format_networks };
const setting_type_t setting_type_bool = { parse_bool_setting, format_bool };
const setting_type_t setting_type_count = { parse_count_setting, format_count };
const setting_type_t setting_type_duration = { parse_duration_setting, format_duration };
const setting_type_t setting_type_size = { parse_size_setting, format_size };
const setting_type_t setting_type_fanout_mode = { parse_fanout_mode_setting, format_fanout_mode };
const setting_type_t setting_type_string = { parse_string_setting, format_string };
const setting_type_t setting_type_interfaces = { parse_interfaces_setting, format_string };
const setting_type_t setting_type_filter = { parse_filter_setting, format_string };
const setting_type_t setting_type_group = { parse_group_setting, format_string };
const setting_type_t setting_type_collector = { parse_collector_setting, format_string };
