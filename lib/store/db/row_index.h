/* Internal to lib/store: the row index, a compact copy of the columns that common filters test. A query scans
 * it instead of the table flow_row, which is about 20 times larger, and reads only the rows that may match.
 * It is appended to in id order, so unlike a B-tree on an address or a name it adds little to an insert.
 *
 * The table row_index has one blob of entries for each block of consecutive ids. It may select too many rows
 * but never too few: a row without a block, or whose entry is zero, is a candidate for every filter. */
#pragma once

#include "record/record.h"

enum {
    ROW_INDEX_BLOCK_ROWS = 2048 /* Block n has the ids from n * ROW_INDEX_BLOCK_ROWS on. */
};

/* The layout of entries and their hashes are part of the database format. */
enum {
    ROW_INDEX_NAME_MASK = 0xffffff,
    ROW_INDEX_VALID = 1 << 24, /* The row had ended, so its addresses and name are final. */
    ROW_INDEX_NAMED = 1 << 25,
    ROW_INDEX_IPV6 = 1 << 26,
};

/** Stored in little-endian order. */
typedef struct {
    uint32_t host_keys[SIDE_COUNT];
    uint32_t name_key_and_flags;
} row_index_entry_t;

enum {
    ROW_INDEX_INTERFACE_ID_MASK = 0xffff, /* The bits of an IPv6 host key that vary within a /64 prefix. */
    ROW_INDEX_SUBDOMAIN_MASK = 0xff       /* The bits of a name key that vary below a domain of two labels. */
};

/** Returns an IPv4 address itself, and a hash of an IPv6 address. */
uint32_t row_index_get_host_key(const addr_t *addr);
/** Returns a hash of the last three labels. */
uint32_t row_index_get_name_key(const char *name);
row_index_entry_t row_index_make_entry(const flow_record_t *record);
