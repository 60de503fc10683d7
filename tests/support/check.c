#include "support/check.h"

#include <ftw.h>
#include <glib.h>
#include <stdio.h>

int setup_temp_directory(void **state)
{
    *state = g_dir_make_tmp("ntcd-test-XXXXXX", nullptr);
    return *state ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

int teardown_temp_directory(void **state)
{
    int ret = nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    g_free(*state);
    return ret;
}
