/* The table of record fields. The INSERT, the row reader, the view `flows`, and text, CSV and JSON output are
 * all loops over it. */
#pragma once

#include "output/writer.h"
#include "record/record.h"

/** The C type of a member of flow_record_t, which also selects its SQL and text encodings. */
typedef enum : uint8_t {
    FIELD_INTEGER, /* An unsigned integer of any width that identifies something, such as a port. */
    FIELD_COUNT,
    FIELD_BYTES,
    FIELD_ENUM,        /* An index into `names`. */
    FIELD_FLAGS,       /* A bit mask; `names` has the name of each bit. */
    FIELD_TIME,        /* int64_t nanoseconds since 1970. */
    FIELD_FRACTION,    /* A double from 0 to 1. */
    FIELD_ADDRESS,     /* addr_t */
    FIELD_SYMBOL,      /* symbol_t, stored as an id in the table `name`. */
    FIELD_TEXT,        /* const char *, stored in the row. */
    FIELD_INT16_ARRAY, /* At most 16 elements, stored up to the first 0 as a little-endian blob. */
} field_type_t;

enum {
    FIELD_OPTIONAL = 1 << 0,        /* The value 0 is NULL. */
    FIELD_DETAIL = 1 << 1,          /* Aggregation does not need it, so it is read only on request. */
    FIELD_INSERT_ONLY = 1 << 2,     /* An update of an open row leaves it unchanged. */
    FIELD_VIEW_ONLY = 1 << 3,       /* It is not part of text, CSV or JSON output. */
    FIELD_ENDPOINT_TOTALS = 1 << 4, /* Totals by server endpoint need it. */
};

typedef struct {
    const char *name;   /* In the view, CSV and JSON; nullptr omits the field from them. */
    const char *column; /* In the table flow_row; nullptr if the field is not stored. */
    field_type_t type;
    uint16_t offset, size; /* Of the member of flow_record_t. */
    unsigned flags;
    const char *title;     /* In text tables; nullptr omits the field from them. */
    uint8_t optional_rank; /* See writer_name_t. */
    const char *const *names;
    size_t name_count;
    /* The stored value in rows that a version-1 database wrote. Migration leaves those rows as they are,
     * because rewriting them could take minutes. */
    const char *version_1_sql;

    /* A derived field has these in place of a member. A text result may point into `buffer`. */
    value_t (*compute)(const flow_record_t *record, formatted_text_t *buffer);
    const char *sql; /* Its expression in the view; nullptr omits the field from the view. */
} record_field_t;

enum {
    RECORD_MAX_FIELDS = 64
};

extern const record_field_t record_fields[];
extern const size_t record_field_count;

/** Returns the field with that name, which must exist. */
const record_field_t *record_find_field(const char *name);

static inline void *record_get_member(const flow_record_t *record, const record_field_t *field)
{
    return (char *)record + field->offset;
}

/* For the types from FIELD_INTEGER to FIELD_TIME. */
int64_t record_get_integer(const flow_record_t *record, const record_field_t *field);
void record_set_integer(flow_record_t *record, const record_field_t *field, int64_t value);

/** Bit i stands for record_fields[i]. */
typedef uint64_t record_field_mask_t;

/** Returns all fields except the symbols, texts, arrays and FIELD_OPTIONAL integers that are zero. */
record_field_mask_t record_get_set_fields(const flow_record_t *record);

/** Returns the bytes that record_copy_text needs. */
size_t record_get_text_size(const flow_record_t *record);
/** Copies the record's stored FIELD_TEXT members into `buffer`, points them at the copies, and returns
 * `buffer`. */
char *record_copy_text(flow_record_t *record, char *buffer);

/** Passes the record's fields to `write`, which is writer_write_row, writer_write_header or
 * writer_write_fields. */
void record_write(writer_t *writer, const flow_record_t *record, writer_cells_fn *write);
