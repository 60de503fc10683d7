/* The properties that the fuzzers of lib/dissect check. */
#pragma once

#include <glib.h>

#include "dissect/name_handler.h"

typedef dissect_status_t name_parser_fn(const uint8_t *data, size_t length, char name[HOST_NAME_SIZE]);

static inline void check_host_name(const char *name)
{
    size_t length = strlen(name);
    g_assert(length > 0 && length <= HOST_NAME_MAX_LENGTH);
    g_assert(strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == length);
    g_assert(name[0] != '-' && name[0] != '.' && name[length - 1] != '.' && !strstr(name, ".."));
}

/** A name_handler_t callback. */
static inline void check_result(void *, const dissect_result_t *result)
{
    g_assert(result->status != DISSECT_MISMATCH && result->status != DISSECT_INCOMPLETE);
    if (result->status == DISSECT_FOUND)
        check_host_name(result->name);
}

/** Checks that each of several prefixes of `data` is incomplete, or gives the same name as all of `data`. */
static inline void check_prefixes(name_parser_fn *parse, const uint8_t *data, size_t size)
{
    char name[HOST_NAME_SIZE], prefix_name[HOST_NAME_SIZE];
    bool is_found = parse(data, size, name) == DISSECT_FOUND;
    if (is_found)
        check_host_name(name);
    for (size_t length = 1; length < size; length += 1 + length / 8) {
        g_autofree uint8_t *prefix = g_memdup2(data, length); /* So that a read past `length` is detected. */
        dissect_status_t status = parse(prefix, length, prefix_name);
        g_assert(status == DISSECT_INCOMPLETE || (status == DISSECT_FOUND) == is_found);
        g_assert(status != DISSECT_FOUND || strcmp(prefix_name, name) == 0);
    }
}
