/* PACKET_FANOUT setup: distributes an interface's packets among several packet sockets, with all packets of
 * a flow on one socket. */
#pragma once

#include "config/config.h"

enum {
    FANOUT_NEW_GROUP = -1
};

/** For the first socket, pass FANOUT_NEW_GROUP in *group_id; it is set to the id to pass for the other
 * sockets. */
int fanout_join_group(int fd, fanout_mode_t fanout_mode, int *group_id, ntc_error_t *err);
/** For FANOUT_MODE_HOSTS: sets whether the group of `fd` hashes the addresses inside tunnels, as it does at
 * first. */
int fanout_set_program(int fd, bool decapsulate, ntc_error_t *err);
