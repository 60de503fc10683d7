/* Generates --help, the man page and shell completions from the command table. */
#include <string.h>

#include "ctl/cmdline.h"

enum {
    TEXT_WIDTH = 80,
    LIST_INDENT = 28
};

static const char program_description[] =
    "Queries the flows that ntcd has stored, and controls the daemon. Read-only commands also "
    "work on a database file, with no daemon. Options may appear before or after the command.";

/* Word-wraps `text` to TEXT_WIDTH. The cursor must already be at column `indent`. */
static void print_wrapped(const char *text, int indent)
{
    int column = indent;
    while (*text) {
        int length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length > TEXT_WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s%.*s", column > indent ? " " : "", length, text);
        text += length + (text[length] == ' ');
    }
    putchar('\n');
}

static void print_item(const char *term, const char *text)
{
    printf("  %-*s ", LIST_INDENT - 3, term);
    print_wrapped(text, LIST_INDENT);
}

static char *format_synopsis(const command_t *command)
{
    return g_strjoin(" ", command->name, command->arguments, nullptr);
}

static void list_options(option_set_t set, void (*print)(const char *term, const char *text))
{
    for (option_id_t id = 0; id < OPTION_ID_COUNT; id++) {
        const option_t *option = &options[id];
        if (!option_set_contains(set, id))
            continue;
        g_autoptr(GString) term = g_string_new(nullptr);
        if (option->letter)
            g_string_printf(term, "-%c, ", option->letter);
        g_string_append_printf(term, "--%s", option->name);
        if (option->argument)
            g_string_append_printf(term, " %s", option->argument);
        print(term->str, option->help);
    }
}

static void print_examples(const char *examples)
{
    g_auto(GStrv) lines = g_strsplit(examples, "\n", -1);
    for (char **line = lines; *line; line++)
        printf("  %s\n", *line);
}

/* Lists the commands of `group`, or all commands if it is nullptr. */
static void print_overview(const char *group)
{
    printf("Usage: ntcctl %s%sCOMMAND [OPTION]...\n\n", group ? group : "", group ? " " : "");
    print_wrapped(program_description, 0);
    puts("\nCommands:");
    const command_t *first = nullptr;
    for (const command_t *command = commands; command->name; command++) {
        if (!command->summary || (group && !command_get_subcommand(command, group)))
            continue;
        g_autofree char *synopsis = format_synopsis(command);
        print_item(synopsis, command->summary);
        first = first ? first : command;
    }
    puts("\nOptions of every command:");
    list_options(GLOBAL_OPTIONS, print_item);
    puts("\nExamples:");
    if (first)
        print_examples(first->examples);
    puts("\n'ntcctl COMMAND --help' describes one command, with examples.");
}

static void print_command(const command_t *command)
{
    g_autofree char *synopsis = format_synopsis(command);
    g_autofree char *text = g_strjoin(" ", command->summary, command->details, nullptr);
    printf("Usage: ntcctl %s [OPTION]...\n\n", synopsis);
    print_wrapped(text, 0);
    puts("\nOptions:");
    option_set_t omitted = OPTION(HELP) | OPTION(VERSION) | (command->needs_daemon ? OPTION(DB) : 0);
    list_options((command->options | GLOBAL_OPTIONS) & ~omitted, print_item);
    puts("\nExamples:");
    print_examples(command->examples);
}

int command_run_help(command_context_t *context)
{
    size_t name_word_count = 0, count = context->argument_count;
    const command_t *command = command_find(context->arguments, count, &name_word_count);
    if (context->option[OPTION_VERSION])
        puts("ntcctl " NTC_VERSION);
    else if (command && command->summary)
        print_command(command);
    else if (count == 0 || (count == 1 && command_is_group(context->arguments[0])))
        print_overview(count ? context->arguments[0] : nullptr);
    else
        return cmdline_reject_command(context->arguments, count, context->err);
    return NTC_OK;
}

/* Escapes only - and ': the help texts contain no backslash and no line that starts with a dot. */
static void print_roff(const char *prefix, const char *text, const char *suffix)
{
    g_autoptr(GString) escaped = g_string_new(text);
    g_string_replace(escaped, "-", "\\-", 0);
    g_string_replace(escaped, "'", "\\(aq", 0);
    printf("%s%s%s\n", prefix, escaped->str, suffix);
}

static void print_roff_item(const char *term, const char *text)
{
    print_roff(".TP\n.B ", term, "");
    print_roff("", text, "");
}

int command_run_manual(command_context_t *)
{
    puts(".TH NTCCTL 1 \"\" \"ntcd " NTC_VERSION "\" \"User Commands\"\n"
         ".SH NAME\nntcctl \\- query and control the traffic classification daemon\n"
         ".SH SYNOPSIS\n.B ntcctl\n.I COMMAND\n.RI [ OPTION ]...");
    print_roff(".SH DESCRIPTION\n", program_description, "\n.SH OPTIONS");
    list_options(GLOBAL_OPTIONS, print_roff_item);
    puts(".SH COMMANDS");
    for (const command_t *command = commands; command->name; command++) {
        if (!command->summary)
            continue;
        g_autofree char *synopsis = format_synopsis(command);
        g_autofree char *text = g_strjoin(" ", command->summary, command->details, nullptr);
        print_roff(".SS ", synopsis, "");
        print_roff("", text, "");
        list_options(command->options, print_roff_item);
        print_roff(".PP\n.EX\n", command->examples, "\n.EE");
    }
    puts(".SH EXIT STATUS\n0 success, 1 failure, 2 usage error.\n"
         ".SH ENVIRONMENT\n.TP\n.B NO_COLOR\nTurns off colour, which appears only on a terminal.\n"
         ".TP\n.B TZ\nThe time zone of times that are shown, and of dates given without one.\n"
         ".SH SEE ALSO\n.BR ntcd (8),\n.BR ntc\\-train (1)");
    return NTC_OK;
}

static bool option_requires_value(const char *word)
{
    for (const option_t *option = options; word[0] == '-' && option < options + OPTION_ID_COUNT; option++)
        if (word[1] == '-' ? strcmp(word + 2, option->name) == 0
                           : option->letter && word[1] == option->letter && !word[2])
            return option->argument != nullptr;
    return false;
}

static void print_completion(const char *prefix, const char *dashes, const char *word)
{
    g_autofree char *completion = g_strdup_printf("%s%.*s", dashes, (int)strcspn(word, " "), word);
    if (g_str_has_prefix(completion, prefix))
        puts(completion);
}

/* The arguments are the words on the command line; the last is the one to complete. If no completion is
 * printed, the shell completes file names. */
int command_run_complete(command_context_t *context)
{
    size_t last_index = context->argument_count - 1, count = 0, name_word_count = 0, i = 0;
    const char *prefix = context->arguments[last_index];
    char *words[2] = { nullptr };
    for (; i < last_index; i++) {
        if (option_requires_value(context->arguments[i]))
            i += i + 1 < last_index && strcmp(context->arguments[i + 1], "=") == 0
                     ? 2
                     : 1; /* bash splits at "=". */
        else if (context->arguments[i][0] != '-' && count < G_N_ELEMENTS(words))
            words[count++] = context->arguments[i];
    }
    if (i > last_index)
        return NTC_OK;
    const command_t *command = command_find(words, count, &name_word_count);
    for (option_id_t id = 0; prefix[0] == '-' && id < OPTION_ID_COUNT; id++)
        if (option_set_contains(GLOBAL_OPTIONS | (command ? command->options : 0), id))
            print_completion(prefix, "--", options[id].name);
    for (command = commands; count < 2 && command->name; command++) {
        const char *word = count ? command_get_subcommand(command, words[0]) : command->name;
        if (word && command->summary)
            print_completion(prefix, "", word);
    }
    return NTC_OK;
}
