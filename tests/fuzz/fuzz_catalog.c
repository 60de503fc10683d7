/* Fuzzes the reader of catalog files, and the parsers of host, port and domain lists, with the same input. */
#include <glib.h>
#include <stdlib.h>

#include "fuzz/fuzzer.h"
#include "record/operand_list.h"
#include "taxonomy/service_table.h"

enum {
    MAX_LIST_BYTES = 64 /* Valid lists are interned, so long ones would exhaust the fuzzer's memory. */
};

static void read_as_catalog(const char *text)
{
    ntc_error_t err;
    service_table_t *table = nullptr;
    if (service_table_read(line_reader_from_text("input", text), &table, &err) != NTC_OK)
        return;
    service_table_find_domain(table, "www.example.org");
    addr_t addr = addr_from_v4((uint8_t[]){ 10, 0, 0, 1 });
    service_table_find_address(table, &addr);
    service_table_free(table);
}

/* The canonical text of a list must give the same list. The space bypasses the lookup by text. */
static void read_as_list(const char *text, int (*parse)(const char *, const operand_list_t **, ntc_error_t *))
{
    ntc_error_t err;
    const operand_list_t *list, *reparsed;
    if (parse(text, &list, &err) != NTC_OK)
        return;
    g_autofree char *canonical_text = g_strconcat(" ", list->text, nullptr);
    if (parse(canonical_text, &reparsed, &err) != NTC_OK || reparsed != list)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup(size ? (const char *)data : "", size);
    read_as_catalog(text);
    if (size <= MAX_LIST_BYTES) {
        read_as_list(text, operand_list_parse_hosts);
        read_as_list(text, operand_list_parse_ports);
        read_as_list(text, operand_list_parse_domains);
    }
    return 0;
}
