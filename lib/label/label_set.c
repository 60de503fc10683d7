#include "label/label_set.h"

#include <glib.h>
#include <inttypes.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/log.h"
#include "label/capture_directory.h"
#include "label/time_index.h"

/* Sets of readings; see time_readings_t. */
enum {
    DAY_FIRST_READINGS = 1 | 1 << TIME_READING_AFTERNOON,
    MONTH_FIRST_READINGS = DAY_FIRST_READINGS << TIME_READING_MONTH_FIRST,
    ALL_READINGS = DAY_FIRST_READINGS | MONTH_FIRST_READINGS
};

/** A capture and a 5-tuple, lower endpoint first. It has no padding, so it is hashed and compared as
 * bytes. */
typedef struct {
    const char *capture; /* Interned in label_set.captures, or nullptr for any capture. */
    addr_t addr[2];
    uint16_t port[2];
    uint16_t proto;
    uint16_t is_whole_capture;
} label_key_t;

typedef struct label_entry {
    label_row_t row;
    label_key_t key;
    struct label_entry *original; /* This entry, or the earlier entry that it duplicates. */
    bool matched;
    uint8_t matched_readings;
    int64_t nearest_offset_ns; /* From since_ns to the start of the nearest flow that missed it, or 0. */
} label_entry_t;

/** The entries with one key. */
typedef struct {
    label_key_t key;
    label_entry_t *untimed;
    char *last_capture; /* The capture in which `untimed` last matched a flow. */
    GArray *timed;      /* time_index_entry_t of the entries with a time range, or nullptr. */
} label_bucket_t;

struct label_set {
    char *path;
    label_file_t *file;                     /* Owns the strings of loaded rows. */
    GStringChunk *strings;                  /* Owns those of rows from a directory. */
    unsigned common_readings;               /* The readings that are valid for every row. */
    unsigned matched_date_orders;           /* The readings with a date order that fits every match so far. */
    const label_entry_t *ambiguous_entry;   /* Has different dates in two readings. */
    const label_entry_t *conflicting_entry; /* Matched in a reading that contradicts an earlier match. */
    GPtrArray *entries;
    GHashTable *buckets, *captures, *originals;
};

static guint hash_key(gconstpointer key)
{
    return (guint)XXH3_64bits(key, sizeof(label_key_t));
}

static gboolean are_keys_equal(gconstpointer a, gconstpointer b)
{
    return memcmp(a, b, sizeof(label_key_t)) == 0;
}

static label_key_t make_key(const char *capture, uint8_t proto, const addr_t addr[2], const uint16_t port[2])
{
    int order = addr_compare(&addr[0], &addr[1]);
    int low = order > 0 || (order == 0 && port[0] > port[1]);
    return (label_key_t){ capture, { addr[low], addr[!low] }, { port[low], port[!low] }, proto };
}

static void free_bucket(gpointer data)
{
    label_bucket_t *bucket = data;
    if (bucket->timed)
        g_array_unref(bucket->timed);
    g_free(bucket->last_capture);
    g_free(bucket);
}

static guint hash_entry(gconstpointer data)
{
    const label_entry_t *entry = data;
    return hash_key(&entry->key) ^ g_int64_hash(&entry->row.since_ns);
}

static gboolean is_same_flow(gconstpointer first, gconstpointer second)
{
    const label_entry_t *a = first, *b = second;
    return are_keys_equal(&a->key, &b->key) && a->row.has_time_range == b->row.has_time_range &&
           a->row.since_ns == b->row.since_ns && a->row.until_ns == b->row.until_ns;
}

label_set_t *label_set_new(const char *path)
{
    label_set_t *set = g_new0(label_set_t, 1);
    set->path = g_strdup(path);
    set->strings = g_string_chunk_new(4096);
    set->common_readings = set->matched_date_orders = ALL_READINGS;
    set->entries = g_ptr_array_new_with_free_func(g_free);
    set->buckets = g_hash_table_new_full(hash_key, are_keys_equal, free_bucket, nullptr);
    set->captures = g_hash_table_new(g_str_hash, g_str_equal);
    set->originals = g_hash_table_new(hash_entry, is_same_flow);
    return set;
}

static void add_original(label_set_t *set, label_entry_t *entry)
{
    entry->original = entry;
    g_hash_table_add(set->originals, entry);
    label_bucket_t *bucket = g_hash_table_lookup(set->buckets, &entry->key);
    if (!bucket) {
        bucket = g_new0(label_bucket_t, 1);
        bucket->key = entry->key;
        g_hash_table_add(set->buckets, bucket);
    }
    if (!entry->row.has_time_range)
        bucket->untimed = entry;
    set->common_readings &= entry->row.reading_mask ?: ALL_READINGS;
}

int label_set_add(label_set_t *set, const label_row_t *row, ntc_error_t *err)
{
    if (row->capture && !g_hash_table_contains(set->captures, row->capture))
        g_hash_table_add(set->captures, (char *)row->capture);
    const char *capture = row->capture ? g_hash_table_lookup(set->captures, row->capture) : nullptr;
    label_entry_t entry = { *row, make_key(capture, row->proto, row->addr, row->port) };
    entry.key.is_whole_capture = row->is_whole_capture;
    entry.original = g_hash_table_lookup(set->originals, &entry);
    if (entry.original && row->is_whole_capture && strcmp(entry.original->row.label, row->label) != 0)
        return ntc_fail(err, NTC_EINPUT, "the capture has two labels, %s and %s", entry.original->row.label,
                        row->label);
    if (entry.original && strcmp(entry.original->row.label, row->label) != 0)
        return ntc_fail(err, NTC_EINPUT,
                        "the label %s contradicts %s, which line %" PRIu64 " assigns to the same flow",
                        row->label, entry.original->row.label, entry.original->row.line);

    label_entry_t *copy = g_memdup2(&entry, sizeof(entry));
    g_ptr_array_add(set->entries, copy);
    if (!copy->original)
        add_original(set, copy);
    return NTC_OK;
}

/** Indexes each distinct reading of the entry's time, except those that other rows of the file rule out. */
static void add_time_ranges(label_set_t *set, label_entry_t *entry)
{
    const label_row_t *row = &entry->row;
    label_bucket_t *bucket = g_hash_table_lookup(set->buckets, &entry->key);
    if (!bucket->timed)
        bucket->timed = g_array_new(false, false, sizeof(time_index_entry_t));
    unsigned remaining = (row->reading_mask & set->common_readings) ?: row->reading_mask ?: ALL_READINGS;
    while (remaining) {
        int reading = __builtin_ctz(remaining);
        time_index_entry_t range = { row->since_ns + row->since_shifts_s[reading] * NS_PER_S,
                                     row->until_ns + row->until_shifts_s[reading] * NS_PER_S,
                                     .owner = entry };
        for (int other = reading; other < TIME_READING_COUNT; other++)
            if (row->since_shifts_s[other] == row->since_shifts_s[reading] &&
                row->until_shifts_s[other] == row->until_shifts_s[reading])
                range.reading_mask |= remaining & 1U << other;
        g_array_append_val(bucket->timed, range);
        remaining &= ~range.reading_mask;
        if (!set->ambiguous_entry && !(range.reading_mask & MONTH_FIRST_READINGS) &&
            remaining & MONTH_FIRST_READINGS)
            set->ambiguous_entry = entry;
    }
}

static void sort_time_ranges(gpointer, gpointer bucket, gpointer)
{
    if (((label_bucket_t *)bucket)->timed)
        time_index_sort(((label_bucket_t *)bucket)->timed);
}

void label_set_finalize(label_set_t *set)
{
    for (guint i = 0; i < set->entries->len; i++) {
        label_entry_t *entry = set->entries->pdata[i];
        if (entry->original == entry && entry->row.has_time_range)
            add_time_ranges(set, entry);
    }
    g_hash_table_foreach(set->buckets, sort_time_ranges, nullptr);
}

static int read_rows(label_set_t *set, ntc_error_t *err)
{
    label_row_t row;
    for (int ret; (ret = label_file_next(set->file, &row, err)) != LABEL_FILE_END;) {
        if (ret < 0)
            return ret;
        if (ret == LABEL_FILE_REJECTED || label_set_add(set, &row, err) != NTC_OK)
            return ntc_fail(err, NTC_EINPUT, "%s, line %" PRIu64 ": %s", set->path, row.line, err->text);
    }
    if (set->entries->len == 0)
        return ntc_fail(err, NTC_EINPUT, "%s: there are no rows below the header", set->path);
    label_set_finalize(set);
    return NTC_OK;
}

int label_set_load(const char *path, label_set_t **out, ntc_error_t *err)
{
    label_set_t *set = label_set_new(path);
    int ret;
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        ret = capture_directory_add_labels(path, set, set->strings, err);
    else if ((ret = label_file_open(path, &set->file, err)) == NTC_OK)
        ret = read_rows(set, err);
    if (ret == NTC_OK)
        *out = set;
    else
        label_set_free(set);
    return ret;
}

void label_set_free(label_set_t *set)
{
    if (!set)
        return;
    g_hash_table_unref(set->originals);
    g_hash_table_unref(set->captures);
    g_hash_table_unref(set->buckets);
    g_ptr_array_unref(set->entries);
    label_file_close(set->file);
    g_string_chunk_free(set->strings);
    g_free(set->path);
    g_free(set);
}

size_t label_set_get_count(const label_set_t *set)
{
    return set->entries->len;
}

const label_row_t *label_set_get_row(const label_set_t *set, size_t index)
{
    return &((const label_entry_t *)set->entries->pdata[index])->row;
}

bool label_set_is_matched(const label_set_t *set, size_t index)
{
    return ((const label_entry_t *)set->entries->pdata[index])->original->matched;
}

/** Records the distance from `flow` to the ranges just before and after it, for diagnostics. */
static void record_time_mismatch(const GArray *timed, const flow_t *flow)
{
    size_t next = time_index_count_started(timed, flow->first_ns);
    for (size_t i = next > 0 ? next - 1 : 0; i < MIN(next + 1, timed->len); i++) {
        const time_index_entry_t *range = &g_array_index(timed, time_index_entry_t, i);
        label_entry_t *entry = range->owner;
        int64_t offset_ns = flow->first_ns - range->since_ns - LABEL_TIME_TOLERANCE_NS;
        if (!entry->nearest_offset_ns || llabs(offset_ns) < llabs(entry->nearest_offset_ns))
            entry->nearest_offset_ns = offset_ns;
    }
}

static label_entry_t *match_time_range(label_set_t *set, const GArray *timed, const flow_t *flow)
{
    const time_index_entry_t *range = time_index_find(timed, flow->first_ns, flow->last_ns);
    if (!range) {
        record_time_mismatch(timed, flow);
        return nullptr;
    }
    label_entry_t *entry = range->owner;
    bool has_both_orders =
        entry->row.reading_mask & DAY_FIRST_READINGS && entry->row.reading_mask & MONTH_FIRST_READINGS;
    if (has_both_orders)
        set->matched_date_orders &= (range->reading_mask & DAY_FIRST_READINGS ? DAY_FIRST_READINGS : 0) |
                                    (range->reading_mask & MONTH_FIRST_READINGS ? MONTH_FIRST_READINGS : 0);
    bool has_other_reading = entry->matched_readings && entry->matched_readings != range->reading_mask;
    if (!set->conflicting_entry && (has_other_reading || !set->matched_date_orders))
        set->conflicting_entry = entry;
    entry->matched_readings = range->reading_mask;
    return entry;
}

static label_entry_t *match_bucket(label_set_t *set, label_bucket_t *bucket, const char *capture,
                                   const flow_t *flow)
{
    label_entry_t *entry = bucket && bucket->timed ? match_time_range(set, bucket->timed, flow) : nullptr;
    if (entry || !bucket || !bucket->untimed)
        return entry;
    if (flow->payload_bytes[SIDE_CLIENT] + flow->payload_bytes[SIDE_SERVER] == 0 ||
        g_strcmp0(bucket->last_capture, capture) == 0)
        return nullptr;
    g_free(bucket->last_capture);
    bucket->last_capture = g_strdup(capture);
    return bucket->untimed;
}

static label_entry_t *find_capture_entry(const label_set_t *set, const char *capture)
{
    label_key_t key = { g_hash_table_lookup(set->captures, capture), .is_whole_capture = true };
    const label_bucket_t *bucket = key.capture ? g_hash_table_lookup(set->buckets, &key) : nullptr;
    return bucket ? bucket->untimed : nullptr;
}

const label_row_t *label_set_find_capture_row(const label_set_t *set, const char *capture)
{
    const label_entry_t *entry = find_capture_entry(set, capture);
    return entry ? &entry->row : nullptr;
}

const label_row_t *label_set_match(label_set_t *set, const char *capture, const flow_t *flow)
{
    if (flow->quality & FLOW_CONTINUED)
        return nullptr;
    label_key_t key =
        make_key(g_hash_table_lookup(set->captures, capture), flow->proto, flow->addr, flow->port);
    label_entry_t *entry = match_bucket(set, g_hash_table_lookup(set->buckets, &key), capture, flow);
    if (!entry && key.capture) {
        key.capture = nullptr;
        entry = match_bucket(set, g_hash_table_lookup(set->buckets, &key), capture, flow);
    }
    if (!entry && !(entry = find_capture_entry(set, capture)))
        return nullptr;
    entry->matched = true;
    return &entry->row;
}

char *label_set_describe_time_mismatch(const label_set_t *set, size_t index)
{
    const label_entry_t *entry = ((const label_entry_t *)set->entries->pdata[index])->original;
    if (entry->matched || !entry->nearest_offset_ns)
        return nullptr;
    /* Round down to the row's precision, so that a time zone offset is shown exactly. */
    bool has_minute_precision =
        entry->row.until_ns - entry->row.since_ns == 60 * NS_PER_S - 1 + LABEL_TIME_TOLERANCE_NS;
    int64_t unit_ns = (has_minute_precision ? 60 : 1) * NS_PER_S, offset_ns = entry->nearest_offset_ns;
    offset_ns += has_minute_precision || entry->row.until_ns % NS_PER_S == NS_PER_S - 1 ? 0 : unit_ns / 2;
    long long seconds = llabs(offset_ns - (offset_ns % unit_ns + unit_ns) % unit_ns) / NS_PER_S;
    return g_strdup_printf("a flow has the row's addresses and ports, but starts %lld h %lld min %lld s "
                           "(%lld s) %s than its time",
                           seconds / 3600, seconds / 60 % 60, seconds % 60, seconds,
                           entry->nearest_offset_ns > 0 ? "later" : "earlier");
}

int label_set_check_readings(const label_set_t *set, ntc_error_t *err)
{
    bool has_match = false;
    for (guint i = 0; i < set->entries->len && !has_match; i++)
        has_match = label_set_is_matched(set, i);
    const label_entry_t *entry = has_match ? set->conflicting_entry : set->ambiguous_entry;
    if (!entry)
        return NTC_OK;
    return ntc_fail(err, NTC_EINPUT,
                    "%s, line %" PRIu64
                    ": the time is ambiguous: the day or the month may come first, or AM or PM is "
                    "missing, and %s the flows; write YYYY-MM-DD with a 24-hour time",
                    set->path, entry->row.line, has_match ? "several readings fit" : "no reading fits");
}

size_t label_set_warn_unmatched(const label_set_t *set)
{
    size_t unmatched_count = 0, mistimed_count = 0, first_index = 0, mistimed_index = 0;
    for (guint i = 0; i < set->entries->len; i++) {
        const label_entry_t *entry = ((const label_entry_t *)set->entries->pdata[i])->original;
        if (!entry->matched && unmatched_count++ == 0)
            first_index = i;
        if (!entry->matched && entry->nearest_offset_ns && mistimed_count++ == 0)
            mistimed_index = i;
    }
    const label_row_t *first = unmatched_count ? label_set_get_row(set, first_index) : nullptr;
    if (first && first->is_whole_capture)
        log_warning("%s: %zu of %u captures contributed no flow, such as %s", set->path, unmatched_count,
                    set->entries->len, first->capture);
    else if (first)
        log_warning("%s: %zu of %u rows match no flow that was read, the first on line %" PRIu64, set->path,
                    unmatched_count, set->entries->len, first->line);
    if (mistimed_count) {
        g_autofree char *difference = label_set_describe_time_mismatch(set, mistimed_index);
        log_warning("%s: %zu rows differ only in their time. Line %" PRIu64
                    ": %s; if the file has another time zone, set TZ to it",
                    set->path, mistimed_count, label_set_get_row(set, mistimed_index)->line, difference);
    }
    return unmatched_count;
}
