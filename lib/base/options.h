/* The command-line parser of all programs: a table-driven wrapper of getopt_long. */
#pragma once

#include <stdio.h>

#include "base/error.h"

typedef struct {
    const char *name;
    char letter;          /* 0 if there is no short form. */
    const char *argument; /* The placeholder in help text; nullptr for a flag. */
    const char *help;
} option_t;

/** An array of rows whose first member is an option_t. */
typedef struct {
    const void *rows;
    size_t row_count, row_size;
} option_table_t;

#define OPTION_TABLE(array) \
    ((option_table_t){ array, sizeof(array) / sizeof((array)[0]), sizeof((array)[0]) })

typedef struct {
    const char *program;
    option_table_t table;
    /* Both are called in command-line order. `value` is nullptr for a flag. An error stops the parse. */
    int (*on_option)(void *context, size_t row_index, char *value, ntc_error_t *err);
    int (*on_operand)(void *context, char *operand, ntc_error_t *err);
    /* Optional: whether a row may be suggested for a mistyped option. It is called after the last operand. */
    bool (*can_suggest)(void *context, size_t row_index);
    void *context;
} option_parser_t;

/** Fails with NTC_EUSAGE for an unknown option, or for a value that is missing, empty or unexpected. */
int options_parse(const option_parser_t *parser, int argc, char **argv, ntc_error_t *err);
/** Writes one line of help for each option. */
void options_write_help(option_table_t table, FILE *stream);
