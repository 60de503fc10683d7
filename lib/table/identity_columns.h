/* The columns of a feature table that identify a flow. They come first, and are not features. */
#pragma once

static const struct {
    const char *name, *arff_type;
} identity_columns[] = {
    { "first_seen", "numeric" },  { "proto", "numeric" },    { "client_ip", "string" },
    { "client_port", "numeric" }, { "server_ip", "string" }, { "server_port", "numeric" },
    { "source", "string" },       { "window", "string" },    { "quality", "string" },
    { "server_name", "string" },
};

/* After the features, two columns for each of the first payload packets: a prefix and the packet number. */
#define PACKET_SIZE_PREFIX "packet_size_"
#define PACKET_GAP_PREFIX "packet_gap_"
