#include "base/options.h"

#include <getopt.h>
#include <glib.h>
#include <limits.h>

#include "base/text.h"

enum {
    OPERAND_CODE = 1, /* What getopt_long returns for an operand if its option string starts with '-'. */
    FIRST_LONG_CODE = UCHAR_MAX + 1
};

static const option_t *get_option(option_table_t table, size_t index)
{
    return (const option_t *)((const char *)table.rows + index * table.row_size);
}

static int get_code(option_table_t table, size_t index)
{
    return get_option(table, index)->letter ?: FIRST_LONG_CODE + (int)index;
}

/** Returns table.row_count if no row has that getopt code. */
static size_t find_row(option_table_t table, int code)
{
    size_t index = 0;
    while (index < table.row_count && get_code(table, index) != code)
        index++;
    return index;
}

static int reject_unknown_name(const option_parser_t *parser, const char *argument, ntc_error_t *err)
{
    g_autofree char *name = g_strndup(argument + strlen("--"), strcspn(argument + strlen("--"), "="));
    text_suggestion_t suggestion = { .word = name };
    for (size_t i = 0; i < parser->table.row_count; i++)
        if (!parser->can_suggest || parser->can_suggest(parser->context, i))
            text_suggestion_add_candidate(&suggestion, get_option(parser->table, i)->name);
    if (suggestion.best_match)
        return ntc_fail(err, NTC_EUSAGE, "unknown option --%s; did you mean --%s?", name,
                        suggestion.best_match);
    return ntc_fail(err, NTC_EUSAGE, "unknown option --%s; see '%s --help'", name, parser->program);
}

static int reject_option(const option_parser_t *parser, bool is_value_missing, const char *argument,
                         ntc_error_t *err)
{
    size_t index = find_row(parser->table, optopt);
    if (index == parser->table.row_count)
        return ntc_fail(err, NTC_EUSAGE, "unknown option -%c; see '%s --help'", optopt, parser->program);
    const option_t *option = get_option(parser->table, index);
    if (is_value_missing)
        return ntc_fail(err, NTC_EUSAGE, "%s needs a value: %s", argument, option->argument);
    return ntc_fail(err, NTC_EUSAGE, "--%s takes no value", option->name);
}

static int handle_option(const option_parser_t *parser, size_t index, char *value, ntc_error_t *err)
{
    /* An empty value is usually an unset shell variable; applying the default could write to the wrong path.
     */
    if (value && !*value)
        return ntc_fail(err, NTC_EUSAGE, "the value of --%s is empty",
                        get_option(parser->table, index)->name);
    return parser->on_option(parser->context, index, value, err);
}

int options_parse(const option_parser_t *parser, int argc, char **argv, ntc_error_t *err)
{
    option_table_t table = parser->table;
    g_autofree struct option *long_options = g_new0(struct option, table.row_count + 1);
    g_autoptr(GString) letters = g_string_new("-:"); /* Return operands in order, and print no errors. */
    for (size_t i = 0; i < table.row_count; i++) {
        const option_t *option = get_option(table, i);
        long_options[i] =
            (struct option){ option->name, option->argument != nullptr, nullptr, get_code(table, i) };
        if (option->letter)
            g_string_append_printf(letters, "%c%s", option->letter, option->argument ? ":" : "");
    }

    const char *unknown_name = nullptr;
    int ret = NTC_OK;
    optind = 0;
    for (int code;
         ret == NTC_OK && (code = getopt_long(argc, argv, letters->str, long_options, nullptr)) != -1;) {
        if (code == OPERAND_CODE)
            ret = parser->on_operand(parser->context, optarg, err);
        else if (code == '?' && optopt == 0)
            unknown_name = argv[optind - 1];
        else if (code == '?' || code == ':')
            ret = reject_option(parser, code == ':', argv[optind - 1], err);
        else
            ret = handle_option(parser, find_row(table, code), optarg, err);
    }
    while (ret == NTC_OK && optind < argc)
        ret = parser->on_operand(parser->context, argv[optind++], err);
    /* This takes precedence, because the value of an unknown option is parsed as a stray operand. */
    return unknown_name ? reject_unknown_name(parser, unknown_name, err) : ret;
}

void options_write_help(option_table_t table, FILE *stream)
{
    for (size_t i = 0; i < table.row_count; i++) {
        const option_t *option = get_option(table, i);
        g_autofree char *long_form = g_strjoin(" ", option->name, option->argument, nullptr);
        char short_form[] = { option->letter ? '-' : '\0', option->letter, ',', '\0' };
        fprintf(stream, "  %-3s --%-18s  %s\n", short_form, long_form, option->help);
    }
}
