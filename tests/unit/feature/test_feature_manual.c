/* Checks that the feature list in docs/features.md matches the registry. With --write, regenerates the
 * list. */
#include "support/check.h"

#include <glib.h>

#include "feature/feature.h"

#define MANUAL_PATH NTC_SOURCE_DIR "/docs/features.md"
#define GENERATED_MARKER \
    "<!-- The rest is generated from the registry by `build/tests/test_feature_manual --write`. -->\n"

static void append_row(GString *page, const feature_info_t *info)
{
    g_string_append_printf(page, "| `%s` | %s | %s%s%s |\n", info->name, info->unit, info->description,
                           info->flags & FEATURE_USES_PAYLOAD ? " *Needs payload.*" : "",
                           info->flags & FEATURE_EXPORT_ONLY ? " *Export only.*" : "");
}

/* Returns the expected page, or nullptr if `text` lacks GENERATED_MARKER. */
static char *regenerate_page(const char *text)
{
    const char *marker = strstr(text, GENERATED_MARKER);
    if (!marker)
        return nullptr;
    GString *page = g_string_new_len(text, marker - text);
    g_string_append(page, GENERATED_MARKER "\n| Name | Unit | Meaning |\n|---|---|---|\n");
    for (size_t i = 0; i < feature_get_count(); i++)
        append_row(page, feature_get_info(i));
    return g_string_free(page, FALSE);
}

/* With `write`, regenerates the page; otherwise compares it with the registry. Returns whether it is up to
 * date. */
static bool sync_manual(bool write)
{
    char *text = nullptr;
    char *expected =
        g_file_get_contents(MANUAL_PATH, &text, nullptr, nullptr) ? regenerate_page(text) : nullptr;
    bool success = expected && (write ? g_file_set_contents(MANUAL_PATH, expected, -1, nullptr)
                                      : !strcmp(text, expected));
    g_free(expected);
    g_free(text);
    return success;
}

static void test_manual_lists_the_registry(void **)
{
    if (!sync_manual(false))
        fail_msg("docs/features.md is out of date: run this program with --write");
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--write") == 0)
        return !sync_manual(true);
    const struct CMUnitTest tests[] = { cmocka_unit_test(test_manual_lists_the_registry) };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
