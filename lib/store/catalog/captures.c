#include "store/catalog/captures.h"

#include "base/clock.h"
#include "packet/capture_file.h"
#include "store/db/columns.h"
#include "store/db/sql.h"

enum {
    FINGERPRINT_FRAMES = 64,  /* At most as many as the capture reader matches. */
    TIME_TOLERANCE_NS = 1000, /* A stored time is a double. */
};

/* Version 1 of the database has no fingerprints. Its migration adds the fingerprint 0, with its last row. */
#define VERSION_1_LAST_ROW_SQL "(SELECT last_row_id FROM capture WHERE fingerprint = 0)"

int db_load_capture_history(db_t *db, GHashTable *history, ntc_error_t *err)
{
    sql_execute(db, "DELETE FROM capture WHERE NOT EXISTS (SELECT 1 FROM flow_row WHERE id = last_row_id)",
                "");
    g_autoptr(sqlite3_stmt) query = sql_prepare(db, "SELECT fingerprint, packets FROM capture", "");
    while (sql_step(db, query))
        capture_history_add(history, sqlite3_column_int64(query, 0))->packet_count =
            sqlite3_column_int64(query, 1);
    return sql_pop_error(db, err);
}

/* The file was stored if rows with its path start at the time of one of its frames. Then its frames up to the
 * end of those rows are known. The reader reports any error in the file. */
static void add_version_1_capture(db_t *db, const char *source, capture_file_t *file, GHashTable *history)
{
    ntc_error_t err;
    frame_t frame;
    if (capture_file_read_frame(file, &frame, &err) <= 0)
        return;
    g_autoptr(sqlite3_stmt) query =
        sql_prepare(db,
                    "SELECT min(first_seen), max(last_seen) FROM flow_row WHERE last_seen >= ? AND source IN"
                    " (SELECT id FROM name WHERE text = ?) AND id <= " VERSION_1_LAST_ROW_SQL,
                    "dt", clock_ns_to_seconds(frame.time_ns - TIME_TOLERANCE_NS), source);
    if (!sql_step(db, query) || sqlite3_column_type(query, 0) == SQLITE_NULL)
        return;
    int64_t first_ns = column_decode_time(sqlite3_column_double(query, 0)),
            last_ns = column_decode_time(sqlite3_column_double(query, 1));
    capture_match_t match = {};
    uint64_t frame_count = 0, known_count = 0;
    bool has_first_frame = false;
    do {
        if (frame_count++ < FINGERPRINT_FRAMES)
            capture_history_match_frame(history, &frame, &match);
        has_first_frame |= ABS(frame.time_ns - first_ns) <= TIME_TOLERANCE_NS;
        known_count = frame.time_ns <= last_ns + TIME_TOLERANCE_NS ? frame_count : known_count;
    } while (capture_file_read_frame(file, &frame, &err) > 0);
    if (has_first_frame) {
        capture_history_entry_t *entry = capture_history_add(history, match.fingerprint);
        entry->packet_count = MAX(entry->packet_count, known_count);
    }
}

int db_add_version_1_captures(db_t *db, const capture_reader_t *reader, ntc_error_t *err)
{
    bool has_version_1_rows = sql_query_integer(db, "SELECT " VERSION_1_LAST_ROW_SQL, "");
    for (size_t i = 0; has_version_1_rows && i < reader->path_count; i++) {
        g_autofree char *source = capture_reader_get_source_name(reader->paths[i]);
        capture_file_t *file = nullptr;
        ntc_error_t open_err;
        if (g_path_is_absolute(source) && g_file_test(source, G_FILE_TEST_IS_REGULAR) &&
            sql_query_integer(db, "SELECT count(*) FROM name WHERE text = ?", "t", source) &&
            capture_file_open(source, &file, &open_err) == NTC_OK)
            add_version_1_capture(db, source, file, reader->history);
        capture_file_close(file);
    }
    return sql_pop_error(db, err);
}

int db_store_capture_history(db_t *db, GHashTable *history, ntc_error_t *err)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, history);
    for (capture_history_entry_t *entry; g_hash_table_iter_next(&iterator, (gpointer *)&entry, nullptr);)
        if (entry->has_changed)
            sql_execute(db, "REPLACE INTO capture SELECT ?, ?, last_id FROM store_state", "ii",
                        (int64_t)entry->fingerprint, (int64_t)entry->packet_count);
    return sql_pop_error(db, err);
}
