#include "base/text.h"

#include <glib.h>
#include <stdint.h>
#include <string.h>

/* True for control characters, line and paragraph separators, and bidirectional formatting characters. */
static bool is_display_control(gunichar c)
{
    return g_unichar_iscntrl(c) || (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

char *text_escape_unprintable(const char *text)
{
    GString *out = g_string_sized_new(strlen(text));
    while (*text) {
        const char *ascii_start = text;
        while (g_ascii_isprint(*text))
            text++;
        g_string_append_len(out, ascii_start, text - ascii_start);
        if (!*text)
            break;
        gunichar c = g_utf8_get_char_validated(text, -1);
        if (g_unichar_validate(c) && !is_display_control(c)) {
            g_string_append_unichar(out, c);
            text = g_utf8_next_char(text);
        } else {
            g_string_append_printf(out, "\\x%02x", (unsigned char)*text++);
        }
    }
    return g_string_free(out, FALSE);
}

/* Skips leading apostrophes, so that text that already starts with one round-trips. */
static bool has_formula_prefix(const char *text)
{
    text += strspn(text, "'");
    return *text && strchr("=+-@\t\r", *text);
}

char *text_escape_csv_field(const char *text)
{
    GString *out = g_string_new(text);
    if (has_formula_prefix(text))
        g_string_prepend_c(out, '\'');
    if (strpbrk(text, "\",;\t\r\n") || *text == ' ' || g_str_has_suffix(text, " ")) {
        g_string_replace(out, "\"", "\"\"", 0);
        g_string_append_c(g_string_prepend_c(out, '"'), '"');
    }
    return g_string_free(out, FALSE);
}

const char *text_unescape_csv_field(const char *field)
{
    return field + (*field == '\'' && has_formula_prefix(field));
}

enum {
    MAX_WORD_LENGTH = 64
};

/* Damerau-Levenshtein distance (optimal string alignment). A difference in case costs 0. */
static size_t compute_edit_distance(const char *a, size_t a_size, const char *b, size_t b_size)
{
    uint8_t cost[MAX_WORD_LENGTH + 1][MAX_WORD_LENGTH + 1] = {};
    for (size_t i = 0; i <= a_size; i++) {
        for (size_t j = 0; j <= b_size; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            int substitution_cost =
                cost[i - 1][j - 1] + (g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]));
            int min_cost = MIN(substitution_cost, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                min_cost = MIN(min_cost, cost[i - 2][j - 2] + 1);
            cost[i][j] = min_cost;
        }
    }
    return cost[a_size][b_size];
}

void text_suggestion_add_candidate(text_suggestion_t *suggestion, const char *candidate)
{
    size_t word_size = strnlen(suggestion->word, MAX_WORD_LENGTH), size = strnlen(candidate, MAX_WORD_LENGTH);
    size_t distance = compute_edit_distance(suggestion->word, word_size, candidate, size);
    bool is_similar = distance <= 1 + size / 4 || (word_size >= 3 && strcasestr(candidate, suggestion->word));
    if (is_similar && (!suggestion->best_match || distance < suggestion->distance)) {
        suggestion->best_match = candidate;
        suggestion->distance = distance;
    }
}
