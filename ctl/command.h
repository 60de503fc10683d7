/* Each command is a row of the table in command.c, which drives dispatch, help, the man page and
 * completion. */
#pragma once

#include <stddef.h>

#include "ctl/context.h"

typedef int command_handler_t(command_context_t *context);

typedef struct {
    const char *name; /* "command" or "group subcommand". */
    command_handler_t *run;
    const char *arguments;
    unsigned min_arguments, max_arguments;
    option_set_t options; /* In addition to GLOBAL_OPTIONS. */
    const char *summary;  /* nullptr hides the command. */
    const char *details;
    const char *examples; /* One per line. */
    bool needs_daemon;    /* The command does not work on a database alone, so its help omits --db. */
} command_t;

/** Terminated by a row whose name is nullptr. */
extern const command_t commands[];

/** Returns the command whose name is a prefix of `words`, or nullptr. Sets *name_word_count to the number of
 * words in that name. */
const command_t *command_find(char *const *words, size_t count, size_t *name_word_count);
/** Returns the second word of the command's name, or nullptr if the first word is not `group`. */
const char *command_get_subcommand(const command_t *command, const char *group);
bool command_is_group(const char *word);

command_handler_t command_run_status, command_run_reload, command_run_stop, command_run_backup,
    command_run_prune;
command_handler_t command_run_top, command_run_flows, command_run_explain, command_run_doctor,
    command_run_metrics, command_run_report;
command_handler_t command_run_traffic, command_run_events;
command_handler_t command_run_label_add, command_run_label_import, command_run_label_list,
    command_run_label_remove;
command_handler_t command_run_train, command_run_train_status, command_run_train_cancel;
command_handler_t command_run_model_list, command_run_model_show, command_run_model_promote,
    command_run_model_rollback, command_run_model_shadow;
command_handler_t command_run_model_import, command_run_model_export, command_run_model_remove;
command_handler_t command_run_help, command_run_manual, command_run_complete;
