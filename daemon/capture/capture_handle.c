#include "daemon/capture/capture_handle.h"

#include <linux/if_packet.h>
#include <net/ethernet.h>
#include <netinet/in.h>
#include <poll.h>
#include <string.h>

#include "daemon/capture/fanout.h"
#include "daemon/capture/socket_filter.h"

enum {
    MAX_WIRE_MTU = 16384 /* A larger MTU, as on loopback, says nothing about offloading. */
};

struct capture_handle {
    pcap_t *pcap;
    link_port_t ports[CONFIG_MAX_INTERFACES];
    size_t port_count; /* 0 for the "any" device. */
    uint32_t mtu;      /* The largest of `ports`, or 0. */
    bool has_fanout_program;
    uint32_t kernel_drop_count; /* The last value of ps_drop, which wraps around. */
    int link_type;
    int64_t start_ns; /* Frames with an earlier timestamp were also delivered to the other handles. */
    capture_frame_fn *on_frame;
    void *context;
};

static int set_activation_error(pcap_t *pcap, int status, ntc_error_t *err)
{
    switch (status) {
    case PCAP_ERROR_NO_SUCH_DEVICE:
        return ntc_fail(err, NTC_ENOTFOUND, "no such interface; 'ip link' lists the interfaces");
    case PCAP_ERROR_PERM_DENIED:
    case PCAP_ERROR_PROMISC_PERM_DENIED:
        return ntc_fail(err, -EPERM,
                        "no permission to capture; run ntcd as root or as its systemd service, or grant it "
                        "the capability CAP_NET_RAW");
    case PCAP_ERROR_IFACE_NOT_UP:
        return ntc_fail(err, -ENETDOWN, "the interface is down");
    default:
        return ntc_fail(err, NTC_EFAILED, "%s (%s)", pcap_statustostr(status), pcap_geterr(pcap));
    }
}

static int set_filter(pcap_t *pcap, const char *filter, ntc_error_t *err)
{
    struct bpf_program program;
    int status = pcap_compile(pcap, &program, filter, 1, 0);
    if (status == 0) {
        status = pcap_setfilter(pcap, &program);
        pcap_freecode(&program);
    }
    return status == 0 ? NTC_OK : ntc_fail(err, NTC_EINPUT, "capture.filter: %s", pcap_geterr(pcap));
}

static void update_mtu(capture_handle_t *handle)
{
    handle->mtu = 0;
    for (size_t i = 0; i < handle->port_count; i++)
        if (handle->ports[i].mtu <= MAX_WIRE_MTU)
            handle->mtu = MAX(handle->mtu, handle->ports[i].mtu);
}

/* Prefixes the message with the port's name if the link has several. */
static int name_failed_port(const capture_handle_t *handle, size_t index, int code, ntc_error_t *err)
{
    return handle->port_count > 1 ? ntc_fail(err, code, "%s: %s", handle->ports[index].name, err->text)
                                  : code;
}

static int init_ports(capture_handle_t *handle, char **names, ntc_error_t *err)
{
    handle->port_count = g_strv_length(names);
    for (size_t i = 0; i < handle->port_count; i++) {
        int ret = link_port_init(&handle->ports[i], pcap_fileno(handle->pcap), names[i], err);
        if (ret == NTC_OK && handle->ports[i].hardware_type != handle->ports[0].hardware_type)
            ret = ntc_fail(err, NTC_EINPUT, "its link type differs from that of %s", names[0]);
        if (ret != NTC_OK)
            return name_failed_port(handle, i, ret, err);
    }
    update_mtu(handle);
    return NTC_OK;
}

/* Rebinds the socket from the first port to all interfaces, of which its filter accepts the link's ports.
 * With one socket, the packets of both directions stay in their order of arrival. */
static int join_ports(capture_handle_t *handle, bool is_promiscuous, ntc_error_t *err)
{
    int fd = pcap_fileno(handle->pcap);
    for (size_t i = 1; is_promiscuous && i < handle->port_count; i++) {
        struct packet_mreq request = { .mr_ifindex = handle->ports[i].index, .mr_type = PACKET_MR_PROMISC };
        if (setsockopt(fd, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request, sizeof(request)) != 0)
            return ntc_fail_errno(err, "%s: cannot enable promiscuous mode", handle->ports[i].name);
    }
    struct sockaddr_ll address = { .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL) };
    if (bind(fd, (struct sockaddr *)&address, sizeof(address)) != 0)
        return ntc_fail_errno(err, "cannot join the interfaces");
    return NTC_OK;
}

static int activate_handle(capture_handle_t *handle, const char *name, const capture_settings_t *settings,
                           ntc_error_t *err)
{
    char error_buffer[PCAP_ERRBUF_SIZE];
    g_auto(GStrv) port_names = config_split_link(name);
    pcap_t *pcap = handle->pcap = pcap_create(port_names[0], error_buffer);
    if (!pcap)
        return ntc_fail(err, NTC_EFAILED, "%s", error_buffer);
    bool is_any_device = g_str_equal(name, "any");
    pcap_set_promisc(pcap, settings->promiscuous && !is_any_device);
    pcap_set_snaplen(pcap, settings->snaplen);
    pcap_set_buffer_size(pcap, settings->buffer_size);
    pcap_set_timeout(pcap, CAPTURE_BUFFER_TIMEOUT_MS);
    pcap_set_tstamp_precision(pcap, PCAP_TSTAMP_PRECISION_NANO);
    int status = pcap_activate(pcap);
    if (status < 0)
        return set_activation_error(pcap, status, err);

    handle->link_type = pcap_datalink(pcap);
    if (!frame_is_link_type_supported(handle->link_type))
        return frame_reject_link_type(handle->link_type, err);
    if (pcap_setnonblock(pcap, 1, error_buffer) != 0)
        return ntc_fail(err, NTC_EFAILED, "%s", error_buffer);
    int ret = is_any_device ? NTC_OK : init_ports(handle, port_names, err);
    if (ret == NTC_OK && *settings->filter)
        ret = set_filter(pcap, settings->filter, err);
    if (ret == NTC_OK)
        ret = socket_filter_restrict(pcap_fileno(pcap), handle->ports, handle->port_count, settings->snaplen,
                                     err);
    if (ret == NTC_OK && handle->port_count > 1)
        ret = join_ports(handle, settings->promiscuous, err);
    return ret;
}

int capture_handle_open_group(const char *interface, const capture_settings_t *settings,
                              capture_handle_t **handles, ntc_error_t *err)
{
    int ret = NTC_OK, group = FANOUT_NEW_GROUP;
    size_t count = 0;
    for (; ret == NTC_OK && count < settings->threads; count++) {
        handles[count] = g_new0(capture_handle_t, 1);
        ret = activate_handle(handles[count], interface, settings, err);
        if (ret == NTC_OK && settings->threads > 1)
            ret = fanout_join_group(pcap_fileno(handles[count]->pcap), settings->fanout_mode, &group, err);
    }
    int64_t start_ns = count > 1 ? clock_get_realtime_ns() : 0;
    for (size_t i = 0; i < count; i++) {
        handles[i]->start_ns = start_ns;
        handles[i]->has_fanout_program = count > 1 && settings->fanout_mode == FANOUT_MODE_HOSTS;
        if (ret == NTC_OK) /* Until the group was complete, a packet could be dropped by several handles. */
            capture_handle_read_kernel_drops(handles[i]);
        else
            g_clear_pointer(&handles[i], capture_handle_close);
    }
    return ret;
}

void capture_handle_close(capture_handle_t *handle)
{
    if (!handle)
        return;
    if (handle->pcap)
        pcap_close(handle->pcap);
    g_free(handle);
}

bool capture_handle_wait_readable(capture_handle_t *handle, int timeout_ms)
{
    return poll(&(struct pollfd){ pcap_get_selectable_fd(handle->pcap), POLLIN }, 1, timeout_ms) != 0;
}

static void on_packet(u_char *context, const struct pcap_pkthdr *header, const u_char *data)
{
    capture_handle_t *handle = (capture_handle_t *)context;
    frame_t frame = frame_from_pcap(handle->link_type, header, data);
    if (frame.time_ns < handle->start_ns)
        return;
    frame.mtu = handle->mtu;
    handle->start_ns = 0; /* Accept all later frames, even if the clock steps backwards. */
    handle->on_frame(handle->context, &frame);
}

int capture_handle_read_frames(capture_handle_t *handle, capture_frame_fn *on_frame, void *context,
                               ntc_error_t *err)
{
    handle->on_frame = on_frame;
    handle->context = context;
    int count = pcap_dispatch(handle->pcap, -1, on_packet, (u_char *)handle);
    return count >= 0 ? count : ntc_fail(err, NTC_EFAILED, "%s", pcap_geterr(handle->pcap));
}

int capture_handle_check_interface(capture_handle_t *handle, ntc_error_t *err)
{
    /* A start_ns in the future means that the clock stepped backwards before the first packet arrived. */
    if (handle->start_ns > clock_get_realtime_ns())
        handle->start_ns = 0;
    int ret = NTC_OK;
    for (size_t i = 0; i < handle->port_count && ret != NTC_ENOTFOUND; i++) {
        int code = link_port_check(&handle->ports[i], pcap_fileno(handle->pcap), err);
        if (code != NTC_OK)
            ret = name_failed_port(handle, i, code, err);
    }
    update_mtu(handle);
    return ret;
}

int capture_handle_set_decapsulation(capture_handle_t *handle, bool decapsulate, ntc_error_t *err)
{
    return handle->has_fanout_program ? fanout_set_program(pcap_fileno(handle->pcap), decapsulate, err)
                                      : NTC_OK;
}

uint32_t capture_handle_read_kernel_drops(capture_handle_t *handle)
{
    struct pcap_stat stats;
    if (pcap_stats(handle->pcap, &stats) != 0)
        return 0;
    uint32_t new_count = stats.ps_drop - handle->kernel_drop_count;
    handle->kernel_drop_count = stats.ps_drop;
    return new_count;
}

uint64_t capture_handle_read_interface_drops(capture_handle_t *handle)
{
    uint64_t new_count = 0;
    for (size_t i = 0; i < handle->port_count; i++)
        new_count += link_port_read_new_drops(&handle->ports[i], pcap_fileno(handle->pcap));
    return new_count;
}
