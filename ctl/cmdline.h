/* Parses the command line of ntcctl into a command, its options and its arguments. Options may precede or
 * follow the command. */
#pragma once

#include "ctl/command.h"

/** Sets *command, and the options and arguments in context. --help and --version select `help`. */
int cmdline_parse(int argc, char **argv, call_t *context, const command_t **command);

/** Sets err for words that match no command, suggesting a similar command if any. Returns NTC_EUSAGE. */
int cmdline_reject_command(char *const *words, size_t word_count, ntc_error_t *err);
