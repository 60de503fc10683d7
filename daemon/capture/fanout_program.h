/* Generates the classic BPF program that selects a packet's capture thread. It returns a symmetric hash of
 * the addresses of the innermost IP header that it can reach, so that tags and tunnels around one direction
 * of a connection do not change the thread. Unlike ports, addresses are present in every fragment. */
#pragma once

#include <glib.h>

/** Returns an array of struct sock_filter (g_array_unref). Without `decapsulate` it ignores tunnels. */
GArray *fanout_program_build(bool decapsulate);
