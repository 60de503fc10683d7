#include "ctl/cmdline.h"

#include <string.h>

#include "base/text.h"

#define AS_OPTION(id, name, letter, placeholder, help) { name, letter, placeholder, help },
const option_t options[OPTION_ID_COUNT] = { OPTIONS(AS_OPTION) };

static int on_option(void *parser_context, size_t id, char *value, ntc_error_t *err)
{
    command_context_t *context = parser_context;
    /* A repeated global option overrides the earlier value, so that a shell alias can set a default.
     * A repeated filter would be ambiguous. */
    if (value && context->option[id] && !option_set_contains(GLOBAL_OPTIONS, id))
        return ntc_fail(err, NTC_EUSAGE, "--%s is specified twice; it accepts one value", options[id].name);
    context->option[id] = value ?: "";
    return NTC_OK;
}

/* Operands are compacted into the part of argv that has been parsed already. */
static int on_operand(void *parser_context, char *operand, ntc_error_t *)
{
    command_context_t *context = parser_context;
    context->arguments[context->argument_count++] = operand;
    return NTC_OK;
}

static bool is_option_of_command(void *parser_context, size_t id)
{
    const command_context_t *context = parser_context;
    const command_t *command = command_find(context->arguments, context->argument_count, &(size_t){});
    return !command || option_set_contains(command->options | GLOBAL_OPTIONS, id);
}

/* word is the unknown subcommand of group, or nullptr if it is missing. */
static int reject_subcommand(const char *group, const char *word, ntc_error_t *err)
{
    text_suggestion_t suggestion = { .word = word };
    g_autoptr(GString) choices = g_string_new(nullptr);
    for (const command_t *command = commands; command->name; command++) {
        const char *subcommand = command_get_subcommand(command, group);
        if (subcommand)
            g_string_append_printf(choices, "%s%s", choices->len ? ", " : "", subcommand);
        if (subcommand && word)
            text_suggestion_add_candidate(&suggestion, subcommand);
    }
    if (!word)
        return ntc_fail(err, NTC_EUSAGE, "'%s' needs one of: %s", group, choices->str);
    if (suggestion.best_match)
        return ntc_fail(err, NTC_EUSAGE, "unknown command '%s %s'; did you mean '%s %s'?", group, word, group,
                        suggestion.best_match);
    return ntc_fail(err, NTC_EUSAGE, "unknown command '%s %s'; the choices are: %s", group, word,
                    choices->str);
}

int cmdline_reject_command(char *const *words, size_t word_count, ntc_error_t *err)
{
    if (command_is_group(words[0]))
        return reject_subcommand(words[0], word_count > 1 ? words[1] : nullptr, err);
    g_autoptr(GStringChunk) first_words = g_string_chunk_new(256);
    text_suggestion_t suggestion = { .word = words[0] };
    const char *qualified_name = nullptr; /* "model rollback" if words[0] is "rollback". */
    for (const command_t *command = commands; command->name; command++) {
        gssize length = (gssize)strcspn(command->name, " ");
        if (command->summary)
            text_suggestion_add_candidate(&suggestion,
                                          g_string_chunk_insert_len(first_words, command->name, length));
        if (command->name[length] && strcmp(command->name + length + 1, words[0]) == 0)
            qualified_name = command->name;
    }
    if (qualified_name || suggestion.best_match)
        return ntc_fail(err, NTC_EUSAGE, "unknown command '%s'; did you mean '%s'?", words[0],
                        qualified_name ? qualified_name : suggestion.best_match);
    return ntc_fail(err, NTC_EUSAGE, "unknown command '%s'; 'ntcctl --help' lists them", words[0]);
}

static int check_usage(const command_context_t *context, const command_t *command)
{
    const char *name = command->name;
    for (option_id_t id = 0; id < OPTION_ID_COUNT; id++)
        if (context->option[id] && !option_set_contains(command->options | GLOBAL_OPTIONS, id))
            return ntc_fail(context->err, NTC_EUSAGE, "'%s' does not accept --%s; see 'ntcctl %s --help'",
                            name, options[id].name, name);
    if (context->option[OPTION_CSV] && context->option[OPTION_JSON])
        return ntc_fail(context->err, NTC_EUSAGE, "specify --csv or --json, not both");
    if (context->option[OPTION_DB] && context->option[OPTION_STATE_DIR])
        return ntc_fail(context->err, NTC_EUSAGE, "specify --db or --state-dir, not both");
    if (context->argument_count < command->min_arguments)
        return ntc_fail(context->err, NTC_EUSAGE, "'%s' needs %s; see 'ntcctl %s --help'", name,
                        command->arguments, name);
    if (context->argument_count <= command->max_arguments)
        return NTC_OK;
    if (command_is_group(name))
        return reject_subcommand(name, context->arguments[0], context->err);
    return ntc_fail(context->err, NTC_EUSAGE, "'%s' did not expect '%s'; see 'ntcctl %s --help'", name,
                    context->arguments[command->max_arguments], name);
}

int cmdline_parse(int argc, char **argv, command_context_t *context, const command_t **command)
{
    context->arguments = argv + 1;
    option_parser_t parser = { "ntcctl",   OPTION_TABLE(options), on_option,
                               on_operand, is_option_of_command,  context };
    int ret = options_parse(&parser, argc, argv, context->err);
    if (ret != NTC_OK)
        return ret;
    size_t name_word_count = 0;
    *command = command_find(context->arguments, context->argument_count, &name_word_count);
    if (context->option[OPTION_HELP] || context->option[OPTION_VERSION]) {
        *command = command_find((char *[]){ "help" }, 1, &name_word_count);
        return NTC_OK;
    }
    if (context->argument_count == 0)
        return ntc_fail(context->err, NTC_EUSAGE,
                        "specify a command, such as status, top or flows; 'ntcctl --help' lists them");
    if (!*command)
        return cmdline_reject_command(context->arguments, context->argument_count, context->err);
    context->arguments += name_word_count;
    context->argument_count -= name_word_count;
    return check_usage(context, *command);
}
