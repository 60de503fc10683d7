#include "daemon/capture/socket_filter.h"

#include <glib.h>
#include <linux/filter.h>
#include <linux/if_packet.h>
#include <net/if_arp.h>
#include <string.h>

#define LOAD_METADATA(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + (field))

static const struct sock_filter reject_loopback_copy[] = {
    LOAD_METADATA(SKF_AD_HATYPE),  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARPHRD_LOOPBACK, 0, 3),
    LOAD_METADATA(SKF_AD_PKTTYPE), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_OUTGOING, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, 0),
};

int socket_filter_restrict(int fd, const link_port_t *ports, size_t port_count, uint32_t snaplen,
                           ntc_error_t *err)
{
    g_autofree struct sock_filter *code = g_new(struct sock_filter, BPF_MAXINSNS);
    memcpy(code, reject_loopback_copy, sizeof(reject_loopback_copy));
    size_t length = G_N_ELEMENTS(reject_loopback_copy);
    if (port_count > 1) {
        code[length++] = (struct sock_filter)LOAD_METADATA(SKF_AD_IFINDEX);
        for (size_t i = 0; i < port_count; i++)
            code[length++] =
                (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ports[i].index, port_count - i, 0);
        code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0);
    }
    /* SO_GET_FILTER counts instructions, not bytes. */
    socklen_t current_length = BPF_MAXINSNS - length;
    if (getsockopt(fd, SOL_SOCKET, SO_GET_FILTER, code + length, &current_length) != 0)
        return ntc_fail_errno(err, "cannot read the socket filter");
    length += current_length;
    if (current_length == 0)
        code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, snaplen);

    struct sock_fprog program = { length, code };
    if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) != 0)
        return ntc_fail_errno(err, "cannot attach the socket filter");
    return NTC_OK;
}
