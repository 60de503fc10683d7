/* The command line of ntc-train and ntc-train-mpi. */
#pragma once

#include "learn/data/table_samples.h"
#include "learn/train.h"

/** Strings point into argv. Fields are named after their options. */
typedef struct {
    const char *labels, *table, *db; /* Input paths; exactly one is set. */
    const char *forget;
    const char *output, *model;
    const char *test, *class_column, *group_column;
    GPtrArray *ignore; /* The value of each --ignore. */
    bool from_scratch, json;
    const char *captures; /* After parsing, `labels` also has this value. */
    const char *include;
    bool probabilities, identity;
    bool evaluate, keep_background;
    uint32_t fold_count; /* --cross-validate, or 0. */
    uint32_t workers;
    int64_t max_memory;
    int job_fd; /* -1 unless ntcd started the program. */
    learn_options_t learn;
    bool has_window;
    bool help, version;
} trainer_options_t;

/** Call trainer_options_clear even if this fails. */
int trainer_options_parse(int argc, char **argv, trainer_options_t *options, ntc_error_t *err);
void trainer_options_clear(trainer_options_t *options);
table_source_t trainer_options_get_table_source(const trainer_options_t *options);
void trainer_options_write_help(const char *program);
