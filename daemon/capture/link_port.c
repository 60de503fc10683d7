#include "daemon/capture/link_port.h"

#include <glib.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

static bool query_port(const link_port_t *port, int fd, unsigned long request, struct ifreq *result)
{
    g_strlcpy(result->ifr_name, port->name, sizeof(result->ifr_name));
    return ioctl(fd, request, result) == 0;
}

static bool has_same_index(const link_port_t *port, int fd)
{
    struct ifreq result = {};
    return query_port(port, fd, SIOCGIFINDEX, &result) && result.ifr_ifindex == port->index;
}

static void update_mtu(link_port_t *port, int fd)
{
    struct ifreq result = {};
    if (query_port(port, fd, SIOCGIFMTU, &result))
        port->mtu = result.ifr_mtu;
}

int link_port_init(link_port_t *port, int fd, const char *name, ntc_error_t *err)
{
    *port = (link_port_t){ .drop_count = -1 };
    g_strlcpy(port->name, name, sizeof(port->name));
    struct ifreq index = {}, address = {};
    if (!query_port(port, fd, SIOCGIFINDEX, &index) || !query_port(port, fd, SIOCGIFHWADDR, &address))
        return ntc_fail(err, NTC_ENOTFOUND, "no such interface; 'ip link' lists the interfaces");
    port->index = index.ifr_ifindex;
    port->hardware_type = address.ifr_hwaddr.sa_family;
    update_mtu(port, fd);
    link_port_read_new_drops(port, fd);
    return NTC_OK;
}

/* IFF_RUNNING is set up to one second after the link comes up; ETHTOOL_GLINK reports it immediately. */
static bool has_driver_link(const link_port_t *port, int fd)
{
    struct ethtool_value link = { .cmd = ETHTOOL_GLINK };
    return query_port(port, fd, SIOCETHTOOL, &(struct ifreq){ .ifr_data = (char *)&link }) && link.data;
}

int link_port_check(link_port_t *port, int fd, ntc_error_t *err)
{
    struct ifreq flags = {};
    if (!has_same_index(port, fd) || !query_port(port, fd, SIOCGIFFLAGS, &flags))
        return ntc_fail(err, NTC_ENOTFOUND, "the interface was removed or renamed");
    update_mtu(port, fd);
    if (!(flags.ifr_flags & IFF_UP))
        return ntc_fail(err, -ENETDOWN, "the interface is down");
    if (!(flags.ifr_flags & IFF_RUNNING) && !has_driver_link(port, fd))
        return ntc_fail(err, -ENETDOWN, "the interface has no carrier");
    return NTC_OK;
}

/* Returns -1 if the counter cannot be read. */
static int64_t read_statistic(const link_port_t *port, const char *name)
{
    g_autofree char *path = g_strdup_printf("/sys/class/net/%s/statistics/%s", port->name, name);
    g_autofree char *text = nullptr;
    return g_file_get_contents(path, &text, nullptr, nullptr) ? g_ascii_strtoll(text, nullptr, 10) : -1;
}

/* These are the counters of libpcap's ps_ifdrop, which takes an unreadable one for 0 and has only 32 bits. */
uint64_t link_port_read_new_drops(link_port_t *port, int fd)
{
    int64_t missed_count = read_statistic(port, "rx_missed_errors"),
            overrun_count = read_statistic(port, "rx_fifo_errors");
    if (missed_count < 0 || overrun_count < 0 || !has_same_index(port, fd))
        return 0;
    int64_t previous_count = port->drop_count;
    port->drop_count = missed_count + overrun_count;
    /* A driver reset lowers the counters. */
    return previous_count < 0 ? 0 : MAX(port->drop_count - previous_count, 0);
}
