#include "store/read/row_index_scan.h"

#include "base/decimal.h"
#include "store/db/row_index.h"

enum {
    MAX_KEY_RANGES = 32,      /* A longer list is left to the cursor. */
    MIN_INDEXED_IDS = 128,    /* Reading fewer rows is faster than reading their block. */
    DENSE_SEGMENT_DIVISOR = 2 /* A range is read whole if at least 1 / this of its rows are candidates. */
};

typedef struct {
    uint32_t first, last;
    uint32_t ipv6_flag; /* For hosts: ROW_INDEX_IPV6 or 0. */
} key_range_t;

/** An empty set stands for no condition. */
typedef struct {
    size_t count;
    key_range_t ranges[MAX_KEY_RANGES];
} key_set_t;

struct row_index_scan {
    db_t *db;
    bool is_descending;
    uint32_t required_flags;
    key_set_t hosts, names;
    sqlite3_stmt *find_block;
    int64_t first_id, last_id; /* The ids that remain. */
    GString *ids;
};

/** Returns false if the addresses of `range` have no contiguous keys. */
static bool get_host_keys(range_t range, key_range_t *out)
{
    addr_t first = addr_from_integer(range.first), last = addr_from_integer(range.last);
    uint32_t key = row_index_get_host_key(&first);
    if (addr_is_v4(&first) && addr_is_v4(&last))
        *out = (key_range_t){ key, row_index_get_host_key(&last) };
    else if (range.first == range.last)
        *out = (key_range_t){ key, key, ROW_INDEX_IPV6 };
    else if (range.first >> 64 == 0) /* It may contain IPv4-mapped addresses. */
        return false;
    else if (range.first >> 64 == range.last >> 64)
        *out = (key_range_t){ key & ~(uint32_t)ROW_INDEX_INTERFACE_ID_MASK, key | ROW_INDEX_INTERFACE_ID_MASK,
                              ROW_INDEX_IPV6 };
    else
        *out = (key_range_t){ 0, UINT32_MAX, ROW_INDEX_IPV6 };
    return true;
}

static bool get_name_keys(const char *domain, key_range_t *out)
{
    const char *first_dot = strchr(domain, '.');
    uint32_t key = row_index_get_name_key(domain);
    uint32_t varying_bits = first_dot == strrchr(domain, '.') ? ROW_INDEX_SUBDOMAIN_MASK : 0;
    *out = (key_range_t){ key & ~varying_bits, key | varying_bits };
    return first_dot;
}

static key_set_t make_key_set(const operand_list_t *list)
{
    if (!list || list->count > MAX_KEY_RANGES)
        return (key_set_t){};
    key_set_t set = { list->count };
    for (size_t i = 0; i < list->count; i++)
        if (list->domains ? !get_name_keys(list->domains[i], &set.ranges[i])
                          : !get_host_keys(list->ranges[i], &set.ranges[i]))
            return (key_set_t){};
    return set;
}

row_index_scan_t *row_index_scan_new(db_t *db, const flow_filter_t *filter, bool is_descending)
{
    row_index_scan_t scan = { db, is_descending, filter->domains ? ROW_INDEX_NAMED : 0,
                              make_key_set(filter->hosts), make_key_set(filter->domains) };
    if (!scan.required_flags && scan.hosts.count == 0)
        return nullptr;
    scan.find_block = sql_prepare(
        db,
        is_descending
            ? "SELECT block, entries FROM row_index WHERE block <= ?2 AND block >= ?1 ORDER BY block DESC"
            : "SELECT block, entries FROM row_index WHERE block >= ?1 AND block <= ?2 ORDER BY block",
        "");
    scan.ids = g_string_new(nullptr);
    return g_memdup2(&scan, sizeof(scan));
}

void row_index_scan_free(row_index_scan_t *scan)
{
    if (!scan)
        return;
    sqlite3_finalize(scan->find_block);
    g_string_free(scan->ids, true);
    g_free(scan);
}

void row_index_scan_seek(row_index_scan_t *scan, int64_t first_id, int64_t last_id)
{
    scan->first_id = MAX(first_id, 0);
    scan->last_id = MIN(last_id, INT64_MAX - 1);
}

static bool contains_key(const key_set_t *set, uint32_t key, uint32_t ipv6_flag)
{
    for (const key_range_t *range = set->ranges; range < set->ranges + set->count; range++)
        if (key - range->first <= range->last - range->first && ipv6_flag == range->ipv6_flag)
            return true;
    return set->count == 0;
}

static bool is_candidate(const row_index_scan_t *scan, const uint8_t *bytes)
{
    row_index_entry_t entry;
    memcpy(&entry, bytes, sizeof(entry));
    uint32_t word = le32toh(entry.name_key_and_flags);
    return !(word & ROW_INDEX_VALID) ||
           (contains_key(&scan->names, word & ROW_INDEX_NAME_MASK, 0) &&
            (word & scan->required_flags) == scan->required_flags &&
            (contains_key(&scan->hosts, le32toh(entry.host_keys[SIDE_CLIENT]), word & ROW_INDEX_IPV6) ||
             contains_key(&scan->hosts, le32toh(entry.host_keys[SIDE_SERVER]), word & ROW_INDEX_IPV6)));
}

/** Sets segment->ids from the block that covers the segment. Returns false if there is no candidate. */
static bool select_candidates(row_index_scan_t *scan, const uint8_t *entries, row_segment_t *segment)
{
    int64_t candidate_count = 0;
    g_string_truncate(scan->ids, 0);
    for (int64_t id = segment->first_id; id <= segment->last_id; id++) {
        if (!is_candidate(scan, entries + (uint64_t)id % ROW_INDEX_BLOCK_ROWS * sizeof(row_index_entry_t)))
            continue;
        char digits[DECIMAL_BUFFER_SIZE];
        g_string_append_c(scan->ids, candidate_count++ ? ',' : '[');
        g_string_append_len(scan->ids, digits, decimal_format_integer(digits, id) - digits);
    }
    if (candidate_count * DENSE_SEGMENT_DIVISOR <= segment->last_id - segment->first_id)
        segment->ids = g_string_append_c(scan->ids, ']')->str;
    return candidate_count > 0;
}

/** Takes the next segment off the remaining ids: one block, or the ids up to the next block. Returns false if
 * it has no candidate. */
static bool read_segment(row_index_scan_t *scan, row_segment_t *segment)
{
    *segment = (row_segment_t){ scan->first_id, scan->last_id };
    bool has_candidates = true;
    if (sql_step(scan->db, scan->find_block)) {
        int64_t block_start = sqlite3_column_int64(scan->find_block, 0) * ROW_INDEX_BLOCK_ROWS;
        int64_t first_id = MAX(block_start, scan->first_id),
                last_id = MIN(block_start + ROW_INDEX_BLOCK_ROWS - 1, scan->last_id);
        if (scan->is_descending && last_id < scan->last_id) {
            segment->first_id = last_id + 1;
        } else if (!scan->is_descending && first_id > scan->first_id) {
            segment->last_id = first_id - 1;
        } else {
            *segment = (row_segment_t){ first_id, last_id };
            const uint8_t *entries = sqlite3_column_blob(scan->find_block, 1);
            if (sqlite3_column_bytes(scan->find_block, 1) == ROW_INDEX_BLOCK_ROWS * sizeof(row_index_entry_t))
                has_candidates = select_candidates(scan, entries, segment);
        }
    }
    return has_candidates;
}

bool row_index_scan_next(row_index_scan_t *scan, row_segment_t *out)
{
    bool found = false;
    sql_rebind(scan->db, scan->find_block, "ii", scan->first_id / ROW_INDEX_BLOCK_ROWS,
               scan->last_id / ROW_INDEX_BLOCK_ROWS);
    while (!found && scan->first_id <= scan->last_id) {
        *out = (row_segment_t){ scan->first_id, scan->last_id };
        found = scan->last_id - scan->first_id < MIN_INDEXED_IDS || read_segment(scan, out);
        if (scan->is_descending)
            scan->last_id = out->first_id - 1;
        else
            scan->first_id = out->last_id + 1;
    }
    sqlite3_reset(scan->find_block);
    return found;
}
