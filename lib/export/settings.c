#include "export/settings.h"

#include <glib.h>

enum {
    IPFIX_DEFAULT_PORT = 4739
};

int collector_address_parse(const char *url, collector_address_t *out, ntc_error_t *err)
{
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_NONE, nullptr);
    const char *scheme = uri ? g_uri_get_scheme(uri) : "", *host = uri ? g_uri_get_host(uri) : nullptr;
    bool is_udp = g_str_equal(scheme, "udp");
    if (!(is_udp || g_str_equal(scheme, "tcp")) || !host || !*host || strpbrk(host, " \t,") ||
        strlen(host) >= sizeof(out->host) || g_uri_get_port(uri) == 0 || g_uri_get_userinfo(uri) ||
        strlen(g_uri_get_path(uri)) > 1 || g_uri_get_query(uri) || g_uri_get_fragment(uri))
        return ntc_fail(err, NTC_EINPUT,
                        "'%.300s' is not udp://HOST:PORT or tcp://HOST:PORT, with a PORT from 1 to 65535 and "
                        "an IPv6 address in brackets",
                        url);
    int port = g_uri_get_port(uri);
    *out = (collector_address_t){ .is_udp = is_udp, .port = port < 0 ? IPFIX_DEFAULT_PORT : port };
    g_strlcpy(out->host, host, sizeof(out->host));
    return NTC_OK;
}
