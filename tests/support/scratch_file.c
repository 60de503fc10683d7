#include "support/scratch_file.h"

#include "support/check.h"

char *write_temp_file(void **state, const char *text, gssize size)
{
    char *path = g_build_filename(*state, "in.csv", nullptr);
    assert_true(g_file_set_contents(path, text, size, nullptr));
    return path;
}
