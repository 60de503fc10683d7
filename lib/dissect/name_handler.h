/* The callback through which the stream dissectors report their results. */
#pragma once

#include "base/addr.h"
#include "dissect/host_name.h"

typedef enum {
    DISSECTOR_TLS,
    DISSECTOR_QUIC,
    DISSECTOR_HTTP,
    DISSECTOR_DNS
} dissector_id_t;

typedef struct {
    addr_t addr;
    uint32_t ttl_s; /* The lowest TTL of the address record and the CNAME records that lead to it. */
} dns_address_t;

typedef struct {
    dissector_id_t dissector;
    dissect_status_t status; /* Never DISSECT_MISMATCH or DISSECT_INCOMPLETE. */
    const char *name;        /* Valid if status is DISSECT_FOUND. */
    const dns_address_t *addresses;
    size_t address_count; /* 0 except for DISSECTOR_DNS. */
} dissect_result_t;

typedef struct {
    void (*on_result)(void *context, const dissect_result_t *result); /* `result` is valid during the call. */
    void *context;
} name_handler_t;

static inline void name_handler_report(const name_handler_t *handler, dissector_id_t dissector,
                                       dissect_status_t status, const char *name)
{
    handler->on_result(handler->context, &(dissect_result_t){ dissector, status, name });
}
