/* The addresses that a DNS response gives for the name in its question. */
#pragma once

#include "dissect/name_handler.h"
#include "dissect/reassembly.h"

enum {
    DNS_MAX_RECORDS = 256, /* Further A, AAAA and CNAME records of a response are ignored. */
    DNS_MAX_CNAME_CHAIN = 16
};

/** Reports the question's name with each A and AAAA record that its CNAME chain reaches. Reports nothing for
 * a query, an error or a response without such records. A truncated message gives its complete records. */
void dns_parse_response(const uint8_t *data, size_t length, const name_handler_t *handler);

/** Adds a TCP segment from the server, and parses each message that it completes. Returns false if a
 * reassembly limit is exceeded. */
bool dns_add_tcp_segment(reassembly_t *reassembly, uint32_t seq, const uint8_t *data, size_t length,
                         const name_handler_t *handler);
