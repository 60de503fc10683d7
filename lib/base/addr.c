#include "base/addr.h"

#include <arpa/inet.h>
#include <glib.h>

#include "base/decimal.h"

size_t addr_format(const addr_t *addr, char text[ADDR_TEXT_SIZE])
{
    if (!addr_is_v4(addr))
        return strlen(inet_ntop(AF_INET6, addr->bytes, text, ADDR_TEXT_SIZE));
    /* inet_ntop calls sprintf, which is slow for the many addresses of a table. */
    char buffer[INET_ADDRSTRLEN + DECIMAL_BUFFER_SIZE] = {}, *end = buffer;
    for (size_t i = ADDR_V4_OFFSET; i < sizeof(addr->bytes); i++) {
        end = decimal_format_integer(end, addr->bytes[i]);
        *end++ = '.';
    }
    end[-1] = '\0';
    memcpy(text, buffer, INET_ADDRSTRLEN);
    return end - buffer - 1;
}

bool addr_parse(const char *text, addr_t *out)
{
    uint8_t v4_bytes[4];
    if (inet_pton(AF_INET, text, v4_bytes) != 1)
        return inet_pton(AF_INET6, text, out->bytes) == 1;
    *out = addr_from_v4(v4_bytes);
    return true;
}

bool addr_parse_range(const char *text, addr_range_t *out)
{
    char **parts = g_strsplit(text, "/", 2);
    guint64 address_bits = strchr(text, ':') ? 128 : 32, prefix_length = address_bits;
    bool ok = parts[0] && addr_parse(g_strstrip(parts[0]), &out->first) &&
              (!parts[1] || g_ascii_string_to_unsigned(g_strstrip(parts[1]), 10, 0, address_bits,
                                                       &prefix_length, nullptr));
    g_strfreev(parts);
    if (!ok)
        return false;

    out->last = out->first;
    for (guint64 bit = 128 - address_bits + prefix_length; bit < 128; bit++) {
        out->first.bytes[bit / 8] &= ~(0x80 >> bit % 8);
        out->last.bytes[bit / 8] |= 0x80 >> bit % 8;
    }
    return true;
}
