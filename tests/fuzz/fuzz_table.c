/* Fuzzes the table reader and the label file reader with the same input. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz/fuzzer.h"
#include "label/label_set.h"
#include "learn/data/table_samples.h"

static void read_as_table(const char *path, bool with_test)
{
    table_source_t source = { path, with_test ? path : nullptr, .max_memory = 1 << 30, .threads = 1 };
    table_samples_t table;
    ntc_error_t err;
    if (table_samples_load(&source, &table, &err) != NTC_OK)
        return;
    for (size_t column = 0; column < samples_get_column_count(table.samples); column++) {
        double value = samples_get_value(table.samples, samples_get_count(table.samples) - 1, column);
        if (!(value >= FEATURE_MISSING && value <= DBL_MAX))
            abort();
    }
    samples_free(table.samples);
}

static void read_as_labels(const char *path)
{
    label_set_t *set;
    ntc_error_t err;
    if (label_set_load(path, &set, &err) != NTC_OK)
        return;
    const label_row_t *row = label_set_get_row(set, 0);
    flow_t flow = { .addr = { row->addr[1], row->addr[0] },
                    .port = { row->port[1], row->port[0] },
                    .proto = row->proto,
                    .first_ns = row->since_ns,
                    .last_ns = row->until_ns,
                    .payload_bytes = { 1 } };
    /* Other rows may rule out the first reading of an ambiguous time. */
    bool has_one_reading = !row->since_shifts_s[1] && !row->since_shifts_s[2] && !row->since_shifts_s[3];
    if (!label_set_match(set, row->capture ? row->capture : "/", &flow) && has_one_reading)
        abort();
    label_set_free(set);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("table", 0);
    if (write(fd, data, size) != (ssize_t)size)
        abort();
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    read_as_table(path, size % 2);
    read_as_labels(path);
    close(fd);
    return 0;
}
