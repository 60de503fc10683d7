/* The names that each client has resolved to each address. Entries carry packet timestamps, and a lookup asks
 * for a point in time, so the result does not depend on the order in which threads insert and look up. */
#pragma once

#include "base/clock.h"
#include "dissect/name_handler.h"

enum {
    DNS_CACHE_MAX_MEMORY = 64 << 20,
    DNS_CACHE_MAX_TTL_S = 24 * 3600,
    DNS_CACHE_GRACE_S = 600, /* Added to the TTL, because clients use expired answers. */
};

typedef struct dns_cache dns_cache_t; /* Thread-safe. */

dns_cache_t *dns_cache_new(size_t max_memory);
void dns_cache_free(dns_cache_t *cache); /* Accepts nullptr. */

/** Adds the name and addresses of `response`, which `client` received at time_ns. Returns the number of
 * unexpired entries that were evicted, oldest first, to stay within max_memory. */
unsigned dns_cache_add_response(dns_cache_t *cache, const addr_t *client, const dissect_result_t *response,
                                int64_t time_ns);

/** Starts to load what an insertion or a lookup of the two addresses, in either order, will access first. */
void dns_cache_prefetch(const dns_cache_t *cache, const addr_t *first, const addr_t *second);

/** Returns the name in the last unexpired response with `server` that `client` received up to time_ns, or
 * nullptr. Free it with g_free. */
char *dns_cache_lookup(dns_cache_t *cache, const addr_t *client, const addr_t *server, int64_t time_ns);
