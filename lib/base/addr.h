/* IP addresses and prefixes. IPv4 is stored as IPv4-mapped IPv6, so one type compares and sorts both. */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

enum {
    ADDR_TEXT_SIZE = 46,
    ADDR_V4_OFFSET = 12
};

typedef struct {
    uint8_t bytes[16];
} addr_t;

/** The inclusive address range [first, last], in memcmp order. */
typedef struct {
    addr_t first, last;
} addr_range_t;

/** An address as a number, in the order of addr_compare. */
typedef unsigned _BitInt(128) addr_integer_t;

static inline addr_integer_t addr_to_integer(const addr_t *addr)
{
    uint64_t halves[2];
    memcpy(halves, addr, sizeof(halves));
    return (addr_integer_t)be64toh(halves[0]) << 64 | be64toh(halves[1]);
}

static inline addr_t addr_from_integer(addr_integer_t value)
{
    const uint64_t halves[2] = { htobe64((uint64_t)(value >> 64)), htobe64((uint64_t)value) };
    addr_t addr;
    memcpy(&addr, halves, sizeof(addr));
    return addr;
}

static inline addr_t addr_from_v4(const uint8_t bytes[4])
{
    addr_t addr = { .bytes = { [10] = 0xff, [11] = 0xff } };
    memcpy(addr.bytes + ADDR_V4_OFFSET, bytes, 4);
    return addr;
}

static inline bool addr_is_v4(const addr_t *addr)
{
    return memcmp(addr->bytes, "\0\0\0\0\0\0\0\0\0\0\xff\xff", ADDR_V4_OFFSET) == 0;
}

static inline int addr_compare(const addr_t *a, const addr_t *b)
{
    return memcmp(a, b, sizeof(*a));
}

/** True for IPv6 multicast, and for IPv4 from 224.0.0.0 up, which includes the broadcast address. */
static inline bool addr_is_multicast_or_broadcast(const addr_t *addr)
{
    return addr_is_v4(addr) ? addr->bytes[ADDR_V4_OFFSET] >= 224 : addr->bytes[0] == 0xff;
}

/** Formats `addr` as inet_ntop does, and returns the string length. */
size_t addr_format(const addr_t *addr, char text[ADDR_TEXT_SIZE]);
bool addr_parse(const char *text, addr_t *out);
/** Parses an address, or a CIDR prefix such as 10.0.0.0/8. Returns false if `text` is invalid. */
bool addr_parse_range(const char *text, addr_range_t *out);
