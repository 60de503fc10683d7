/* The operands of the conditions host, port and domain: lists whose items are separated by commas. */
#pragma once

#include <stddef.h>

#include "base/addr.h"
#include "base/error.h"

enum {
    OPERAND_LIST_MAX_ITEMS = 1000
};

/** A port, or an address in numeric order. */
typedef addr_integer_t range_bound_t;

typedef struct {
    range_bound_t first, last; /* Inclusive. */
} range_t;

/** Immutable and interned, like a symbol_t: it is valid until the process exits, and equal lists have the
 * same address. */
typedef struct operand_list {
    char *text; /* The canonical form. */
    size_t count;
    range_t *ranges; /* For hosts and ports: ascending and disjoint. */
    char **domains;  /* For domains: in strcmp order. */
} operand_list_t;

/** Items are addresses, prefixes such as 10.0.0.0/8, and ranges such as 10.0.0.5-10.0.0.9. */
int operand_list_parse_hosts(const char *text, const operand_list_t **out, ntc_error_t *err);
/** Items are ports, and ranges such as 6000-6010. */
int operand_list_parse_ports(const char *text, const operand_list_t **out, ntc_error_t *err);
int operand_list_parse_domains(const char *text, const operand_list_t **out, ntc_error_t *err);

bool operand_list_contains(const operand_list_t *list, range_bound_t value);
/** Whether `name` is one of the domains, or a subdomain of one. Accepts nullptr for `name`. */
bool operand_list_contains_name(const operand_list_t *list, const char *name);
