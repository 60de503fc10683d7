/* Preloaded into ndpiReader, which has no option for the size of its capture buffer, so that the buffer holds
 * a whole trace. */
#include <pcap.h>

enum {
    BUFFER_BYTES = 512 << 20
};

pcap_t *pcap_open_live(const char *device, int snap_length, int is_promiscuous, int timeout_ms, char *error)
{
    pcap_t *pcap = pcap_create(device, error);
    if (!pcap)
        return nullptr;
    pcap_set_snaplen(pcap, snap_length);
    pcap_set_promisc(pcap, is_promiscuous);
    pcap_set_timeout(pcap, timeout_ms);
    pcap_set_buffer_size(pcap, BUFFER_BYTES);
    if (pcap_activate(pcap) >= 0)
        return pcap;
    pcap_close(pcap);
    return nullptr;
}
