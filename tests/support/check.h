/* Common header of the unit tests: cmocka with its prerequisite headers, and a temporary directory
 * fixture. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/** cmocka setup and teardown functions: *state is the path of a new, empty directory. */
int setup_temp_directory(void **state);
int teardown_temp_directory(void **state);

#define temp_directory_test(test) \
    cmocka_unit_test_setup_teardown(test, setup_temp_directory, teardown_temp_directory)
