#include "flow/timeline.h"

enum {
    INITIAL_CAPACITY = 2,
    MAX_SEARCHED_MINUTES = 64, /* For a reordered packet. Beyond that, its minute may be listed twice. */
    MAX_DIGITS = 18            /* So that a parsed number fits in int64_t. */
};

struct flow_timeline {
    uint32_t count, capacity;
    minute_counts_t sum;
    minute_counts_t minutes[];
};

static void add_counts(minute_counts_t *sum, const minute_counts_t *counts)
{
    sum->packets += counts->packets;
    sum->bytes[SIDE_CLIENT] += counts->bytes[SIDE_CLIENT];
    sum->bytes[SIDE_SERVER] += counts->bytes[SIDE_SERVER];
}

static flow_timeline_t *reserve_minute(flow_timeline_t *timeline)
{
    if (timeline && timeline->count < timeline->capacity)
        return timeline;
    flow_timeline_t header = timeline ? *timeline : (flow_timeline_t){};
    header.capacity = MAX(2 * header.capacity, INITIAL_CAPACITY);
    timeline = g_realloc(timeline, sizeof(header) + header.capacity * sizeof(minute_counts_t));
    *timeline = header;
    return timeline;
}

static flow_timeline_t *add_to_minute(flow_timeline_t *timeline, const minute_counts_t *counts)
{
    uint32_t count = timeline ? timeline->count : 0, index = count;
    for (uint32_t i = count; i > 0 && count - i < MAX_SEARCHED_MINUTES && index == count; i--)
        if (timeline->minutes[i - 1].minute == counts->minute)
            index = i - 1;
    if (index == TIMELINE_MAX_MINUTES)
        return timeline;
    if (index == count) {
        timeline = reserve_minute(timeline);
        timeline->minutes[timeline->count++] = (minute_counts_t){ counts->minute };
    }
    add_counts(&timeline->minutes[index], counts);
    add_counts(&timeline->sum, counts);
    return timeline;
}

flow_timeline_t *timeline_add_packet(flow_timeline_t *timeline, const flow_t *flow, side_t side,
                                     const packet_summary_t *summary)
{
    if (summary->time_ns < flow->last_ns) {
        minute_counts_t packet = { timeline_get_minute(summary->time_ns), 1 };
        packet.bytes[side] = (int64_t)summary->header_length + summary->payload_length;
        return add_to_minute(timeline, &packet);
    }
    minute_counts_t sum = timeline ? timeline->sum : (minute_counts_t){};
    minute_counts_t finished = {
        timeline_get_minute(flow->last_ns),
        (int64_t)(flow->packets[SIDE_CLIENT] + flow->packets[SIDE_SERVER]) - sum.packets,
        { (int64_t)flow->bytes[SIDE_CLIENT] - sum.bytes[SIDE_CLIENT],
          (int64_t)flow->bytes[SIDE_SERVER] - sum.bytes[SIDE_SERVER] },
    };
    return add_to_minute(timeline, &finished);
}

static void swap_bytes(minute_counts_t *counts)
{
    int64_t client_bytes = counts->bytes[SIDE_CLIENT];
    counts->bytes[SIDE_CLIENT] = counts->bytes[SIDE_SERVER];
    counts->bytes[SIDE_SERVER] = client_bytes;
}

void timeline_swap_sides(flow_timeline_t *timeline)
{
    if (!timeline)
        return;
    swap_bytes(&timeline->sum);
    for (uint32_t i = 0; i < timeline->count; i++)
        swap_bytes(&timeline->minutes[i]);
}

static void append_number(GString *text, const char *prefix, int64_t number)
{
    char digits[20], *first = digits + sizeof(digits);
    uint64_t remainder = (uint64_t)number;
    do
        *--first = (char)('0' + remainder % 10);
    while (remainder /= 10);
    g_string_append_len(g_string_append(text, prefix), first, digits + sizeof(digits) - first);
}

const char *timeline_format(const flow_timeline_t *timeline, GStringChunk *strings)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    for (uint32_t i = 0; i < timeline->count; i++) {
        const minute_counts_t *counts = &timeline->minutes[i];
        append_number(text, i == 0 ? "{\"" : "],\"", counts->minute);
        append_number(text, "\":[", counts->packets);
        append_number(text, ",", counts->bytes[SIDE_CLIENT]);
        append_number(text, ",", counts->bytes[SIDE_SERVER]);
    }
    return g_string_chunk_insert(strings, g_string_append(text, "]}")->str);
}

static bool parse_number(const char **text, int64_t *out)
{
    const char *next = *text;
    while (*next && !g_ascii_isdigit(*next))
        next++;
    const char *first = next;
    for (*out = 0; g_ascii_isdigit(*next) && next - first < MAX_DIGITS; next++)
        *out = *out * 10 + (*next - '0');
    *text = next;
    return next > first && !g_ascii_isdigit(*next);
}

bool timeline_parse_minute(const char **text, minute_counts_t *out)
{
    return parse_number(text, &out->minute) && out->minute <= timeline_get_minute(INT64_MAX) &&
           parse_number(text, &out->packets) && parse_number(text, &out->bytes[SIDE_CLIENT]) &&
           parse_number(text, &out->bytes[SIDE_SERVER]);
}
