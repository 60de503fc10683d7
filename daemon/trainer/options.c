#include "daemon/trainer/options.h"

#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "base/options.h"
#include "base/parse.h"
#include "flow/flow.h"

typedef enum {
    TYPE_FLAG,
    TYPE_STRING,
    TYPE_LIST,
    TYPE_UINT32,
    TYPE_UINT64,
    TYPE_FRACTION,
    TYPE_SIZE,
    TYPE_WINDOW
} option_type_t;

enum {
    MODE_LABELS = 1 << 0,
    MODE_TABLE = 1 << 1,
    MODE_DB = 1 << 2,
    MODE_PREDICT = 1 << 3,
    MODE_EVALUATE_LABELS = 1 << 4,
    MODE_EVALUATE_TABLE = 1 << 5,
    EVALUATION_MODES = MODE_EVALUATE_LABELS | MODE_EVALUATE_TABLE,
    TRAINING_MODES = MODE_LABELS | MODE_TABLE | MODE_DB,
    ALL_MODES = TRAINING_MODES | MODE_PREDICT | EVALUATION_MODES
};
enum {
    MAX_WORKERS = 256,
    MAX_FOLDS = 1000
};

typedef struct {
    option_t option;
    option_type_t type;
    unsigned offset;
    unsigned valid_modes; /* The MODE_* bits of the modes that accept the option. */
    uint32_t min, max;
} trainer_option_t;

#define FIELD(member) offsetof(trainer_options_t, member)
// clang-format off
static const trainer_option_t option_rows[] = {
    { { "captures", 0, "DIRECTORY", "train on captures, with a subdirectory for each class" },
      TYPE_STRING, FIELD(captures), MODE_LABELS | MODE_EVALUATE_LABELS },
    { { "labels", 0, "FILE", "train on the captures listed in a label file" },
      TYPE_STRING, FIELD(labels), MODE_LABELS | MODE_EVALUATE_LABELS },
    { { "table", 0, "FILE", "train on a CSV or ARFF table or a Zeek log, plain or compressed" },
      TYPE_STRING, FIELD(table), MODE_TABLE | MODE_PREDICT | MODE_EVALUATE_TABLE },
    { { "db", 0, "FILE", "learn the labels and services of a database or its backup" },
      TYPE_STRING, FIELD(db), MODE_DB },
    { { "output", 'o', "MODEL", "the model file to write" }, TYPE_STRING, FIELD(output), TRAINING_MODES },
    { { "model", 0, "MODEL", "the model to apply to --table, to evaluate, or to retrain with --db" },
      TYPE_STRING, FIELD(model), MODE_DB | MODE_PREDICT | EVALUATION_MODES },
    { { "evaluate", 0, nullptr, "score --model, or else the bundled model, on the labelled input" },
      TYPE_FLAG, FIELD(evaluate), EVALUATION_MODES },
    { { "cross-validate", 0, "K", "train and score K times, each without a Kth of the groups" },
      TYPE_UINT32, FIELD(fold_count), MODE_LABELS | MODE_TABLE, 2, MAX_FOLDS },
    { { "forget", 0, "CLASS", "with --db: remove a class that retraining added" },
      TYPE_STRING, FIELD(forget), MODE_DB },
    { { "from-scratch", 0, nullptr, "with --db: train only on the database's labelled classes" },
      TYPE_FLAG, FIELD(from_scratch), MODE_DB },
    { { "keep-background", 0, nullptr, "give a capture's label to its DNS, discovery and empty flows too" },
      TYPE_FLAG, FIELD(keep_background), MODE_LABELS | MODE_EVALUATE_LABELS },
    { { "test", 0, "FILE", "evaluate on this file or directory instead of held-out groups" },
      TYPE_STRING, FIELD(test), MODE_LABELS | MODE_TABLE },
    { { "class", 0, "COLUMN", "class column, by name or 1-based index (default: the last)" },
      TYPE_STRING, FIELD(class_column), MODE_TABLE | MODE_PREDICT | MODE_EVALUATE_TABLE },
    { { "group", 0, "COLUMN", "rows with the same value stay in one partition of a split" },
      TYPE_STRING, FIELD(group_column), MODE_TABLE | MODE_EVALUATE_TABLE },
    { { "ignore", 0, "COLUMN,...", "columns that are not features; 1-4 is a range" },
      TYPE_LIST, FIELD(ignore), MODE_TABLE | MODE_EVALUATE_TABLE },
    { { "include", 0, "COLUMN,...", "use these id, time, address or label columns as features" },
      TYPE_STRING, FIELD(include), MODE_TABLE },
    { { "probabilities", 0, nullptr, "add each class's probability to the predictions" },
      TYPE_FLAG, FIELD(probabilities), MODE_PREDICT },
    { { "identity", 0, nullptr, "add the columns that identify each flow to the predictions" },
      TYPE_FLAG, FIELD(identity), MODE_PREDICT },
    { { "window", 0, "N|all", "payload packets to use from each flow (default: 4)" },
      TYPE_WINDOW, FIELD(learn.window), MODE_LABELS | MODE_TABLE },
    { { "paper", 0, nullptr, "FSMS and PNTC-SE-DM as published" },
      TYPE_FLAG, FIELD(learn.paper), TRAINING_MODES },
    { { "filter", 0, "M", "number of features that the Fisher filter keeps" },
      TYPE_UINT32, FIELD(learn.filter_limit), TRAINING_MODES, 1, SAMPLES_MAX_COLUMNS },
    { { "max-features", 0, "N", "maximum number of features to select" },
      TYPE_UINT32, FIELD(learn.max_features), TRAINING_MODES, 1, MODEL_MAX_FEATURES },
    { { "alpha", 0, "X", "score decrease that counts toward stopping the selection" },
      TYPE_FRACTION, FIELD(learn.alpha), TRAINING_MODES },
    { { "all-features", 0, nullptr, "skip the Fisher filter and feature selection" },
      TYPE_FLAG, FIELD(learn.all_features), TRAINING_MODES },
    { { "shards", 0, "N", "number of trees to train, one for each shard" },
      TYPE_UINT32, FIELD(learn.shard_count), TRAINING_MODES, 1, LEARN_MAX_TREES },
    { { "lambda", 0, "X", "the accuracy that a tree must exceed to be kept" },
      TYPE_FRACTION, FIELD(learn.lambda), TRAINING_MODES },
    { { "refit", 0, nullptr, "after evaluation, train on the --test rows too" },
      TYPE_FLAG, FIELD(learn.refit), MODE_LABELS | MODE_TABLE },
    { { "curve", 0, nullptr, "report the accuracy for each number of features" },
      TYPE_FLAG, FIELD(learn.curve), TRAINING_MODES },
    { { "test-sets", 0, "N", "also score the ensembles on N subsets of the test rows" },
      TYPE_UINT32, FIELD(learn.test_set_count), TRAINING_MODES, 1, 100 },
    { { "seed", 0, "N", "random seed; the same seed and input produce the same model" },
      TYPE_UINT64, FIELD(learn.seed), TRAINING_MODES },
    { { "workers", 0, "N", "worker processes (default: one for each processor)" },
      TYPE_UINT32, FIELD(workers), ALL_MODES, 1, MAX_WORKERS },
    { { "max-memory", 0, "SIZE", "memory limit for a table (default: physical memory)" },
      TYPE_SIZE, FIELD(max_memory), MODE_TABLE | MODE_EVALUATE_TABLE },
    { { "json", 0, nullptr, "print the report or the predictions as JSON" },
      TYPE_FLAG, FIELD(json), ALL_MODES },
    { { "job-fd", 0, "N", "for ntcd: run sandboxed, and report on this descriptor" },
      TYPE_UINT32, FIELD(job_fd), TRAINING_MODES, 0, 1023 },
    { { "help", 'h', nullptr, "print this help" }, TYPE_FLAG, FIELD(help), ALL_MODES },
    { { "version", 'V', nullptr, "print the version" },
      TYPE_FLAG, FIELD(version), ALL_MODES },
};
// clang-format on
#undef FIELD

enum {
    OPTION_COUNT = G_N_ELEMENTS(option_rows)
};

void trainer_options_write_help(const char *program)
{
    printf("Usage: %s INPUT -o MODEL [OPTION]...\n"
           "  or:  %s INPUT --cross-validate K [-o MODEL] [OPTION]...\n"
           "  or:  %s INPUT --model MODEL --evaluate\n"
           "  or:  %s --table FILE --model MODEL\n"
           "Train or evaluate a traffic classifier and print its report, or print predictions for a table.\n"
           "INPUT is --captures DIRECTORY, --labels FILE, --table FILE or, for training, --db FILE.\n\n"
           "Options:\n",
           program, program, program, program);
    options_write_help(OPTION_TABLE(option_rows), stdout);
    printf("\nExamples:\n"
           "  %s --captures captures/ --cross-validate 5\n"
           "  %s --labels captures/labels.csv -o site.model\n"
           "  %s --table flows.csv.gz --ignore 1-4 --paper -o paper.model\n"
           "  %s --table new.csv --model paper.model > predictions.csv\n",
           program, program, program, program);
}

static int set_value(const trainer_option_t *option, const char *text, trainer_options_t *options,
                     ntc_error_t *err)
{
    void *field = (char *)options + option->offset;
    int64_t number = 0;
    int ret = NTC_OK;
    switch (option->type) {
    case TYPE_FLAG:
        *(bool *)field = true;
        break;
    case TYPE_STRING:
        *(const char **)field = text;
        break;
    case TYPE_LIST:
        g_ptr_array_add(*(GPtrArray **)field, (char *)text);
        break;
    case TYPE_UINT32:
        ret = parse_integer(text, option->min, option->max, &number, err);
        *(uint32_t *)field = (uint32_t)number;
        break;
    case TYPE_UINT64:
        ret = parse_integer(text, 0, INT64_MAX, &number, err);
        *(uint64_t *)field = (uint64_t)number;
        break;
    case TYPE_FRACTION:
        return parse_double(text, 0, 1, field, err);
    case TYPE_SIZE:
        return parse_size(text, field, err);
    case TYPE_WINDOW:
        options->has_window = true;
        return flow_window_parse(text, field, err);
    }
    return ret;
}

typedef struct {
    trainer_options_t *options;
    bool *is_present;
} trainer_parse_state_t;

static int on_option(void *context, size_t row_index, char *value, ntc_error_t *err)
{
    trainer_parse_state_t *state = context;
    state->is_present[row_index] = true;
    if (set_value(&option_rows[row_index], value, state->options, err) != NTC_OK)
        return ntc_fail(err, NTC_EUSAGE, "--%s: %s", option_rows[row_index].option.name, err->text);
    return NTC_OK;
}

static int on_operand(void *, char *operand, ntc_error_t *err)
{
    return ntc_fail(err, NTC_EUSAGE, "unexpected argument '%s'; see --help", operand);
}

static int parse_arguments(int argc, char **argv, trainer_options_t *options, bool is_present[],
                           ntc_error_t *err)
{
    option_parser_t parser = { "ntc-train", OPTION_TABLE(option_rows), on_option, on_operand,
                               .context = &(trainer_parse_state_t){ options, is_present } };
    return options_parse(&parser, argc, argv, err);
}

/** Returns the MODE_* bit that `options` select, and sets *name to the options that select it. */
static unsigned select_mode(const trainer_options_t *options, const char **name)
{
    if (options->db) {
        *name = "--db";
        return MODE_DB;
    }
    if (options->evaluate) {
        *name = options->table ? "--table --evaluate" : "--evaluate on captures";
        return options->table ? MODE_EVALUATE_TABLE : MODE_EVALUATE_LABELS;
    }
    if (!options->table) {
        *name = options->model      ? "captures, except with --evaluate"
                : options->captures ? "--captures"
                                    : "--labels";
        return MODE_LABELS;
    }
    *name = options->model ? "--table --model" : "--table";
    return options->model ? MODE_PREDICT : MODE_TABLE;
}

static int check_combination(const trainer_options_t *options, const bool is_present[], ntc_error_t *err)
{
    if (!!options->captures + !!options->labels + !!options->table + !!options->db != 1)
        return ntc_fail(err, NTC_EUSAGE, "specify one of --captures, --labels, --table and --db; see --help");
    const char *mode_name;
    unsigned mode = select_mode(options, &mode_name);
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (is_present[i] && !(option_rows[i].valid_modes & mode))
            return ntc_fail(err, NTC_EUSAGE, "--%s cannot be used with %s", option_rows[i].option.name,
                            mode_name);
    if (options->from_scratch && options->forget)
        return ntc_fail(err, NTC_EUSAGE, "--forget cannot be used with --from-scratch");
    if (options->from_scratch && options->model)
        return ntc_fail(err, NTC_EUSAGE, "--model cannot be used with --from-scratch");
    if (options->fold_count &&
        (options->test || options->learn.refit || options->learn.curve || options->learn.test_set_count))
        return ntc_fail(err, NTC_EUSAGE,
                        "--cross-validate cannot be used with --test, --refit, --curve or --test-sets");
    if (mode & TRAINING_MODES && !options->output && !options->fold_count)
        return ntc_fail(err, NTC_EUSAGE, "specify the output model file with -o");
    if (g_strcmp0(options->output, "-") == 0)
        return ntc_fail(err, NTC_EUSAGE, "-o needs a file, because the report is written to standard output");
    return NTC_OK;
}

static trainer_options_t make_default_options(bool paper)
{
    cpu_set_t affinity;
    int cpu_count = sched_getaffinity(0, sizeof(affinity), &affinity) == 0 ? CPU_COUNT(&affinity) : 1;
    return (trainer_options_t){ .ignore = g_ptr_array_new(),
                                .workers = MIN(cpu_count, MAX_WORKERS),
                                .max_memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                                .job_fd = -1,
                                .learn = learn_get_default_options(paper) };
}

int trainer_options_parse(int argc, char **argv, trainer_options_t *options, ntc_error_t *err)
{
    bool is_present[OPTION_COUNT] = {};
    *options = make_default_options(false);
    int ret = parse_arguments(argc, argv, options, is_present, err);
    if (ret == NTC_OK && options->learn.paper) {
        /* --paper also changes the defaults of the options before it, so parse again from those defaults. */
        trainer_options_clear(options);
        *options = make_default_options(true);
        ret = parse_arguments(argc, argv, options, is_present, err);
    }
    if (ret == NTC_OK && !options->help && !options->version)
        ret = check_combination(options, is_present, err);
    options->labels = options->labels ?: options->captures;
    return ret;
}

void trainer_options_clear(trainer_options_t *options)
{
    g_clear_pointer(&options->ignore, g_ptr_array_unref);
}

table_source_t trainer_options_get_table_source(const trainer_options_t *options)
{
    return (table_source_t){ .path = options->table,
                             .test_path = options->test,
                             .class_column = options->class_column,
                             .group_column = options->group_column,
                             .ignore = (const char *const *)options->ignore->pdata,
                             .ignore_count = options->ignore->len,
                             .include = options->include,
                             .max_memory = options->max_memory,
                             .threads = options->workers };
}
