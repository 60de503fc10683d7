#include "base/parse.h"

#include <glib.h>
#include <inttypes.h>
#include <math.h>
#include <netinet/in.h>
#include <string.h>

#include "base/clock.h"

/* A keyword and its value. Each alias in `aliases` has a space on both sides. */
typedef struct {
    const char *aliases;
    int64_t value;
} keyword_t;

static const keyword_t boolean_keywords[] = { { " yes y true on 1 ", true },
                                              { " no n false off 0 ", false },
                                              { nullptr } };

static const keyword_t time_units[] = {
    { "  s sec secs second seconds ", NS_PER_S },
    { " us ", 1000 },
    { " ms ", NS_PER_MS },
    { " m min mins minute minutes ", 60 * NS_PER_S },
    { " h hr hrs hour hours ", 3600 * NS_PER_S },
    { " d day days ", 86400 * NS_PER_S },
    { " w week weeks ", 7 * 86400 * NS_PER_S },
    { " y year years ", 365 * 86400 * NS_PER_S },
    { nullptr },
};

static const keyword_t size_units[] = {
    { "  b byte bytes ", 1 },
    { " k kb ", 1000 },
    { " m mb ", 1000000 },
    { " g gb ", 1000000000 },
    { " t tb ", 1000000000000 },
    { " ki kib ", INT64_C(1) << 10 },
    { " mi mib ", INT64_C(1) << 20 },
    { " gi gib ", INT64_C(1) << 30 },
    { " ti tib ", INT64_C(1) << 40 },
    { nullptr },
};

static const char *const protocol_names[UINT8_MAX + 1] = {
    [IPPROTO_ICMP] = "icmp", [IPPROTO_IGMP] = "igmp",     [IPPROTO_TCP] = "tcp",
    [IPPROTO_UDP] = "udp",   [IPPROTO_GRE] = "gre",       [IPPROTO_ESP] = "esp",
    [IPPROTO_AH] = "ah",     [IPPROTO_ICMPV6] = "icmpv6", [IPPROTO_SCTP] = "sctp",
};

static const char *skip_whitespace(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

/* Copies `text` to `token` without surrounding whitespace. Returns false if `text` has more than one token,
 * or if the token does not fit in `size` bytes. */
static bool extract_single_token(const char *text, char *token, size_t size)
{
    text = skip_whitespace(text);
    size_t length = strcspn(text, " \t\r\n");
    g_strlcpy(token, text, MIN(length + 1, size));
    return length < size && !*skip_whitespace(text + length);
}

static bool find_keyword(const keyword_t *keywords, const char *text, int64_t *value)
{
    char token[16], padded_token[sizeof(token) + 2];
    if (!extract_single_token(text, token, sizeof(token)))
        return false;
    g_snprintf(padded_token, sizeof(padded_token), " %s ", token);
    while (keywords->aliases && !strcasestr(keywords->aliases, padded_token))
        keywords++;
    *value = keywords->value;
    return keywords->aliases != nullptr;
}

int parse_integer(const char *text, int64_t min, int64_t max, int64_t *out, ntc_error_t *err)
{
    char *end;
    errno = 0;
    int64_t value = g_ascii_strtoll(text, &end, 10);
    if (errno || end == text || *skip_whitespace(end) || value < min || value > max)
        return ntc_fail(err, NTC_EUSAGE, "'%.80s' is not an integer from %" PRId64 " to %" PRId64, text, min,
                        max);
    *out = value;
    return NTC_OK;
}

int parse_double(const char *text, double min, double max, double *out, ntc_error_t *err)
{
    char *end;
    double value = g_ascii_strtod(text, &end);
    if (end == text || *skip_whitespace(end) || !(value >= min && value <= max))
        return ntc_fail(err, NTC_EUSAGE, "'%.80s' is not a number from %g to %g", text, min, max);
    *out = value;
    return NTC_OK;
}

int parse_bool(const char *text, bool *out, ntc_error_t *err)
{
    int64_t value;
    if (!find_keyword(boolean_keywords, text, &value))
        return ntc_fail(err, NTC_EUSAGE, "'%.80s' is neither yes nor no", text);
    *out = value;
    return NTC_OK;
}

static bool parse_quantity(const char *text, const keyword_t *units, int64_t *out)
{
    char *unit;
    double count = g_ascii_strtod(text, &unit);
    int64_t scale;
    if (unit == text || !find_keyword(units, unit, &scale) || !(count >= 0 && count * (double)scale < 0x1p62))
        return false;
    *out = llround(count * (double)scale);
    return true;
}

int parse_duration(const char *text, int64_t *ns, ntc_error_t *err)
{
    if (!parse_quantity(text, time_units, ns))
        return ntc_fail(err, NTC_EUSAGE, "'%.80s' is not a duration such as 90s, 5m, 1.5h or 30d", text);
    return NTC_OK;
}

int parse_size(const char *text, int64_t *bytes, ntc_error_t *err)
{
    if (!parse_quantity(text, size_units, bytes))
        return ntc_fail(err, NTC_EUSAGE, "'%.80s' is not a size such as 4096, 32MiB or 1.5GB", text);
    return NTC_OK;
}

static bool matches_pattern(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

static bool is_bare_number(const char *text)
{
    char *end;
    return g_ascii_strtod(text, &end) != 0 && end[strspn(end, " \t")] == '\0';
}

int parse_check_duration_unit(const char *text, ntc_error_t *err)
{
    if (is_bare_number(text))
        return ntc_fail(err, NTC_EUSAGE, "'%.80s' has no unit; write one, as in 30d or 12h", text);
    if (matches_pattern("\\d\\s*m\\s*(ago\\s*)?$", text))
        return ntc_fail(err, NTC_EUSAGE,
                        "'%.80s' may mean minutes or months; write the unit as min, or use days, as in 180d",
                        text);
    return NTC_OK;
}

int parse_check_size_unit(const char *text, ntc_error_t *err)
{
    if (is_bare_number(text))
        return ntc_fail(err, NTC_EUSAGE, "'%.80s' has no unit; write one, as in 500MB or 20GB", text);
    if (matches_pattern("^\\s*[1-9]\\d{0,2}\\.\\d{3}(\\D|$)", text))
        return ntc_fail(err, NTC_EUSAGE,
                        "in '%.80s' the point may separate thousands; write the number without it", text);
    return NTC_OK;
}

int parse_absolute_or_relative_time(const char *text, int64_t now_ns, int64_t *ns, ntc_error_t *err)
{
    char *duration_text = g_strstrip(g_ascii_strdown(text, -1));
    if (g_str_has_suffix(duration_text, " ago"))
        duration_text[strlen(duration_text) - strlen(" ago")] = '\0';
    int64_t ago_ns = 0;
    bool is_relative = strcmp(duration_text, "now") == 0 ||
                       (duration_text[strspn(duration_text, "0123456789.")] &&
                        parse_quantity(duration_text + (*duration_text == '-'), time_units, &ago_ns));
    g_free(duration_text);
    if (!is_relative)
        return parse_time(text, ns, err);
    *ns = now_ns - ago_ns;
    return NTC_OK;
}

int parse_protocol(const char *text, uint8_t *out, ntc_error_t *err)
{
    char token[16];
    bool has_token = extract_single_token(text, token, sizeof(token));
    for (int proto = 0; has_token && proto <= UINT8_MAX; proto++) {
        if (protocol_names[proto] && g_ascii_strcasecmp(token, protocol_names[proto]) == 0) {
            *out = proto;
            return NTC_OK;
        }
    }
    int64_t number;
    if (parse_integer(text, 0, UINT8_MAX, &number, err) != NTC_OK)
        return ntc_fail(err, NTC_EUSAGE, "'%.80s' is not an IP protocol such as tcp, udp, icmp or 47", text);
    *out = number;
    return NTC_OK;
}

const char *protocol_get_name(uint8_t proto)
{
    return protocol_names[proto];
}
