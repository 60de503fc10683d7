#include "daemon/capture/fanout.h"

#include <linux/filter.h>
#include <linux/if_packet.h>
#include <sys/socket.h>

#include "daemon/capture/fanout_program.h"

int fanout_set_program(int fd, bool decapsulate, ntc_error_t *err)
{
    g_autoptr(GArray) code = fanout_program_build(decapsulate);
    struct sock_fprog program = { code->len, (struct sock_filter *)code->data };
    if (setsockopt(fd, SOL_PACKET, PACKET_FANOUT_DATA, &program, sizeof(program)) != 0)
        return ntc_fail_errno(err, "cannot set the fanout program for capture.threads");
    return NTC_OK;
}

int fanout_join_group(int fd, fanout_mode_t fanout_mode, int *group_id, ntc_error_t *err)
{
    /* Group ids are global to the network namespace, so let the kernel allocate an unused one. */
    bool is_new_group = *group_id == FANOUT_NEW_GROUP;
    int kernel_mode = fanout_mode == FANOUT_MODE_HOSTS ? PACKET_FANOUT_CBPF : PACKET_FANOUT_HASH;
    int option_value =
        is_new_group ? (kernel_mode | PACKET_FANOUT_FLAG_UNIQUEID) << 16 : kernel_mode << 16 | *group_id;
    if (setsockopt(fd, SOL_PACKET, PACKET_FANOUT, &option_value, sizeof(option_value)) != 0 ||
        getsockopt(fd, SOL_PACKET, PACKET_FANOUT, &option_value, &(socklen_t){ sizeof(option_value) }) != 0)
        return ntc_fail_errno(err, "cannot join a fanout group for capture.threads");
    *group_id = option_value & 0xffff;
    return is_new_group && fanout_mode == FANOUT_MODE_HOSTS ? fanout_set_program(fd, true, err) : NTC_OK;
}
