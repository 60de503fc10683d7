#include "feature/moore/moore.h"

#include <netinet/in.h>

#include "feature/context.h"

static double compute_port(feature_context_t *context, unsigned side, unsigned)
{
    unsigned proto = context->flow->proto;
    bool has_ports = proto == IPPROTO_TCP || proto == IPPROTO_UDP || proto == IPPROTO_SCTP ||
                     proto == IPPROTO_UDPLITE || proto == IPPROTO_DCCP;
    return has_ports ? context->flow->port[side] : FEATURE_MISSING;
}

static double compute_missing(feature_context_t *, unsigned, unsigned)
{
    return FEATURE_MISSING;
}

/* The tables below are formatted manually, one feature or feature family per entry. */
/* clang-format off */

/* The kind, flags and cost of a feature_info_t. */
#define NUMERIC FEATURE_NUMERIC, 0, 1
#define EXPENSIVE FEATURE_NUMERIC, 0, 2
#define BOOLEAN FEATURE_BOOLEAN, 0, 1
#define EXPORT_ONLY FEATURE_NUMERIC, FEATURE_EXPORT_ONLY, 1

#define ROW(number, name, unit, compute, side, arg, text, ...) \
    { { "m" #number "_" name, unit, text, __VA_ARGS__ }, compute, side, arg }

/* Defines one feature per direction. The description is `prefix`, "client" or "server", then `suffix`. */
#define PAIR(a, b, name, unit, form, compute, arg, prefix, suffix)                \
    ROW(a, name "_a_b", unit, compute, SIDE_CLIENT, arg, prefix " client" suffix, form), \
    ROW(b, name "_b_a", unit, compute, SIDE_SERVER, arg, prefix " server" suffix, form)

#define SERIES(n1, n2, n3, n4, n5, n6, n7, name, unit, compute, side, quantity)                     \
    ROW(n1, "min_" name, unit, compute, side, STAT_MIN, "Smallest " quantity ".", NUMERIC),           \
    ROW(n2, "q1_" name, unit, compute, side, STAT_Q1, "First quartile of the " quantity ".", EXPENSIVE), \
    ROW(n3, "med_" name, unit, compute, side, STAT_MEDIAN, "Median " quantity ".", EXPENSIVE),         \
    ROW(n4, "mean_" name, unit, compute, side, STAT_MEAN, "Mean " quantity ".", NUMERIC),             \
    ROW(n5, "q3_" name, unit, compute, side, STAT_Q3, "Third quartile of the " quantity ".", EXPENSIVE), \
    ROW(n6, "max_" name, unit, compute, side, STAT_MAX, "Largest " quantity ".", NUMERIC),            \
    ROW(n7, "var_" name, unit "^2", compute, side, STAT_VARIANCE, "Variance of the " quantity ".", NUMERIC)

#define RANK(number, name, side, rank, owner)                        \
    ROW(number, name "_" #rank, "radians", spectrum_get_ranked_frequency, side, rank, \
        "Arctangent of the frequency of rank " #rank " in the rate of " owner " packets.", EXPENSIVE)

#define RANKS(n1, n2, n3, n4, n5, n6, n7, n8, n9, n10, name, side, owner)                          \
    RANK(n1, name, side, 1, owner), RANK(n2, name, side, 2, owner), RANK(n3, name, side, 3, owner), \
    RANK(n4, name, side, 4, owner), RANK(n5, name, side, 5, owner), RANK(n6, name, side, 6, owner), \
    RANK(n7, name, side, 7, owner), RANK(n8, name, side, 8, owner), RANK(n9, name, side, 9, owner), \
    RANK(n10, name, side, 10, owner)

static const feature_definition_t definitions[] = {
    ROW(001, "server_port", "port", compute_port, SIDE_SERVER, 0, "The server's port.",
        FEATURE_CATEGORICAL, FEATURE_USES_PORT),
    ROW(002, "client_port", "port", compute_port, SIDE_CLIENT, 0, "The client's port.",
        FEATURE_CATEGORICAL, FEATURE_USES_PORT | FEATURE_EXPORT_ONLY),
    SERIES(003, 004, 005, 006, 007, 008, 009, "iat", "s", series_compute_interarrival, SIDE_BOTH,
           "inter-arrival time of packets"),
    SERIES(010, 011, 012, 013, 014, 015, 016, "data_wire", "bytes", series_compute_wire_length, SIDE_BOTH,
           "wire size"),
    SERIES(017, 018, 019, 020, 021, 022, 023, "data_ip", "bytes", series_compute_ip_length, SIDE_BOTH,
           "IP length"),
    SERIES(024, 025, 026, 027, 028, 029, 030, "data_control", "bytes", series_compute_header_length,
           SIDE_BOTH, "header size"),

    PAIR(031, 032, "total_packets", "packets", NUMERIC, volume_get_counter, VOLUME_PACKETS,
         "Packets from the", "."),
    PAIR(033, 034, "ack_pkts_sent", "packets", NUMERIC, tcp_get_counter, COUNT_ACKS,
         "Segments from the", " with ACK set."),
    PAIR(035, 036, "pure_acks_sent", "packets", NUMERIC, tcp_get_counter, COUNT_PURE_ACKS,
         "ACKs from the", " without payload, SYN, FIN or RST."),
    PAIR(037, 038, "sack_pkts_sent", "packets", NUMERIC, tcp_get_sack_counter, COUNT_SACK_ACKS,
         "ACKs from the", " that carry SACK blocks, excluding resets."),
    PAIR(039, 040, "dsack_pkts_sent", "packets", NUMERIC, tcp_get_sack_counter, COUNT_DSACKS,
         "ACKs from the", " whose first SACK block reports a duplicate."),
    PAIR(041, 042, "max_sack_blks_ack", "blocks", NUMERIC, tcp_get_sack_counter, COUNT_MAX_SACK_BLOCKS,
         "Maximum number of SACK blocks in one segment from the", "."),
    PAIR(043, 044, "unique_bytes_sent", "bytes", EXPENSIVE, sequence_get_counter, SEQUENCE_UNIQUE_BYTES,
         "Payload from the", ", excluding retransmissions and window probes."),
    PAIR(045, 046, "actual_data_pkts", "packets", NUMERIC, volume_get_counter, VOLUME_DATA_PACKETS,
         "Packets from the", " that have payload."),
    PAIR(047, 048, "actual_data_bytes", "bytes", NUMERIC, volume_get_counter, VOLUME_DATA_BYTES,
         "All payload from the", "."),
    PAIR(049, 050, "rexmt_data_pkts", "packets", EXPENSIVE, sequence_get_counter,
         SEQUENCE_RETRANSMITTED_PACKETS,
         "Segments from the", " that repeat earlier payload, a SYN or a FIN."),
    PAIR(051, 052, "rexmt_data_bytes", "bytes", EXPENSIVE, sequence_get_counter, SEQUENCE_RETRANSMITTED_BYTES,
         "Bytes that the", " retransmitted; a SYN or FIN counts as one."),
    PAIR(053, 054, "zwnd_probe_pkts", "packets", EXPENSIVE, sequence_get_counter, SEQUENCE_PROBE_PACKETS,
         "Segments with payload or FIN that the", " sent into a window of 0."),
    PAIR(055, 056, "zwnd_probe_bytes", "bytes", EXPENSIVE, sequence_get_counter, SEQUENCE_PROBE_BYTES,
         "Payload that the", " sent into a window of 0."),
    PAIR(057, 058, "outoforder_pkts", "packets", EXPENSIVE, sequence_get_counter, SEQUENCE_OUT_OF_ORDER,
         "Segments from the", " that fill a gap below one already seen."),
    PAIR(059, 060, "pushed_data_pkts", "packets", NUMERIC, tcp_get_counter, COUNT_PUSHED,
         "Segments from the", " with PSH and payload."),
    ROW(061, "syn_pkts_sent_a_b", "packets", tcp_get_counter, SIDE_CLIENT, COUNT_SYNS,
        "SYNs from the client.", NUMERIC),
    ROW(062, "fin_pkts_sent_a_b", "packets", tcp_get_counter, SIDE_CLIENT, COUNT_FINS,
        "FINs from the client.", NUMERIC),
    ROW(063, "syn_pkts_sent_b_a", "packets", tcp_get_counter, SIDE_SERVER, COUNT_SYNS,
        "SYNs from the server.", NUMERIC),
    ROW(064, "fin_pkts_sent_b_a", "packets", tcp_get_counter, SIDE_SERVER, COUNT_FINS,
        "FINs from the server.", NUMERIC),
    ROW(065, "req_1323_ws_a_b", "yes/no", tcp_get_option_offered, SIDE_CLIENT, SUMMARY_WINDOW_SCALE,
        "Whether the client offered window scaling.", BOOLEAN),
    ROW(066, "req_1323_ts_a_b", "yes/no", tcp_get_option_offered, SIDE_CLIENT, SUMMARY_TIMESTAMP,
        "Whether the client sent timestamps.", BOOLEAN),
    ROW(067, "req_1323_ws_b_a", "yes/no", tcp_get_option_offered, SIDE_SERVER, SUMMARY_WINDOW_SCALE,
        "Whether the server offered window scaling.", BOOLEAN),
    ROW(068, "req_1323_ts_b_a", "yes/no", tcp_get_option_offered, SIDE_SERVER, SUMMARY_TIMESTAMP,
        "Whether the server sent timestamps.", BOOLEAN),
    PAIR(069, 070, "adv_wind_scale", "bits", NUMERIC, tcp_get_window_scale, 0,
         "Window shift of the", "; 0 once either side has declined scaling."),
    PAIR(071, 072, "req_sack", "yes/no", BOOLEAN, tcp_get_option_offered, SUMMARY_SACK_PERMITTED,
         "Whether the", " permitted SACK."),
    PAIR(073, 074, "sacks_sent", "packets", NUMERIC, tcp_get_sacks_sent, 0,
         "Segments from the", " that carry SACK blocks, if either side permitted SACK."),
    PAIR(075, 076, "urgent_data_pkts", "packets", NUMERIC, tcp_get_counter, COUNT_URGENT_PACKETS,
         "Segments from the", " with URG and payload."),
    PAIR(077, 078, "urgent_data_bytes", "bytes", NUMERIC, tcp_get_counter, COUNT_URGENT_BYTES,
         "Sum of the urgent pointers in the", "'s segments with URG and payload."),
    PAIR(079, 080, "mss_requested", "bytes", NUMERIC, tcp_get_mss, 0,
         "The MSS option of the", "; 0 if its SYN had none."),
    PAIR(081, 082, "max_segm_size", "bytes", NUMERIC, volume_get_max_payload, 0,
         "Largest payload from the", "."),
    PAIR(083, 084, "min_segm_size", "bytes", NUMERIC, volume_get_min_payload, 0,
         "Smallest payload from the", ", excluding empty packets."),
    PAIR(085, 086, "avg_segm_size", "bytes", NUMERIC, volume_get_mean_payload, 0,
         "Payload of the", " divided by (its packets with payload + 0.001), rounded down."),
    PAIR(087, 088, "max_win_adv", "bytes", NUMERIC, tcp_get_window_statistic, STAT_MAX,
         "Largest window that the", " advertised."),
    PAIR(089, 090, "min_win_adv", "bytes", NUMERIC, tcp_get_window_statistic, STAT_MIN,
         "Smallest window above 0 that the", " advertised."),
    PAIR(091, 092, "zero_win_adv", "packets", NUMERIC, tcp_get_counter, COUNT_ZERO_WINDOWS,
         "ACKs from the", " with a window of 0, excluding resets."),
    PAIR(093, 094, "avg_win_adv", "bytes", NUMERIC, tcp_get_window_statistic, STAT_MEAN,
         "Mean window of the", ", rounded down; a reset counts as 0."),
    PAIR(095, 096, "initial_window_bytes", "bytes", EXPENSIVE, sequence_get_initial_window,
         SEQUENCE_INITIAL_BYTES, "New payload that the", " sent before any of it was acknowledged."),
    PAIR(097, 098, "initial_window_packets", "packets", EXPENSIVE, sequence_get_initial_window,
         SEQUENCE_INITIAL_PACKETS, "New payload segments that the", " sent before any was acknowledged."),
    PAIR(099, 100, "ttl_stream_length", "bytes", EXPENSIVE, sequence_get_stream_length, 0,
         "Sequence numbers between the SYN and the FIN of the", "."),
    PAIR(101, 102, "missed_data", "bytes", EXPENSIVE, sequence_get_missed_bytes, 0,
         "Stream length of the", " minus its unique bytes: the bytes missing from the capture."),
    PAIR(103, 104, "truncated_data", "bytes", EXPORT_ONLY, volume_get_counter, VOLUME_TRUNCATED_BYTES,
         "Payload from the", " that the snap length truncated."),
    PAIR(105, 106, "truncated_packets", "packets", EXPORT_ONLY, volume_get_counter, VOLUME_TRUNCATED_PACKETS,
         "Packets from the", " whose payload the snap length truncated."),
    PAIR(107, 108, "data_xmit_time", "s", NUMERIC, volume_get_data_duration, 0,
         "Time from the first to the last payload of the", "."),
    PAIR(109, 110, "idletime_max", "s", NUMERIC, timing_compute_max_idle_time, 0,
         "Longest inter-arrival time of packets of the", "; 0 if it sent one."),
    PAIR(111, 112, "throughput", "bytes/s", EXPENSIVE, timing_compute_throughput, 0,
         "Unique bytes of the", " (outside TCP, all its payload) over the flow's duration, rounded."),
    PAIR(113, 114, "rtt_samples", "samples", EXPENSIVE, sequence_get_sample_count, DELAY_RTT,
         "Round trips measured on segments of the", "."),
    PAIR(115, 116, "rtt_min", "s", EXPENSIVE, sequence_get_delay_min, DELAY_RTT,
         "Shortest round trip of the", "."),
    PAIR(117, 118, "rtt_max", "s", EXPENSIVE, sequence_get_delay_max, DELAY_RTT,
         "Longest round trip of the", "."),
    PAIR(119, 120, "rtt_avg", "s", EXPENSIVE, sequence_get_delay_mean, DELAY_RTT,
         "Mean round trip of the", "."),
    PAIR(121, 122, "rtt_stdv", "s", EXPENSIVE, sequence_get_delay_stddev, DELAY_RTT,
         "Standard deviation of the", "'s round trips."),
    PAIR(123, 124, "rtt_from_3whs", "s", EXPENSIVE, sequence_get_handshake_rtt, 0,
         "Round trip of the", "'s SYN, unless it was retransmitted before its ACK."),
    PAIR(125, 126, "rtt_full_sz_smpls", "samples", EXPENSIVE, sequence_get_sample_count, DELAY_FULL_SIZE_RTT,
         "Round trips measured on full-size segments of the", "."),
    PAIR(127, 128, "rtt_full_sz_min", "s", EXPENSIVE, sequence_get_delay_min, DELAY_FULL_SIZE_RTT,
         "Shortest full-size round trip of the", "."),
    PAIR(129, 130, "rtt_full_sz_max", "s", EXPENSIVE, sequence_get_delay_max, DELAY_FULL_SIZE_RTT,
         "Longest full-size round trip of the", "."),
    PAIR(131, 132, "rtt_full_sz_avg", "s", EXPENSIVE, sequence_get_delay_mean, DELAY_FULL_SIZE_RTT,
         "Mean full-size round trip of the", "."),
    PAIR(133, 134, "rtt_full_sz_stdev", "s", EXPENSIVE, sequence_get_delay_stddev, DELAY_FULL_SIZE_RTT,
         "Standard deviation of the", "'s full-size round trips."),
    PAIR(135, 136, "post_loss_acks", "packets", EXPENSIVE, sequence_get_counter, SEQUENCE_POST_LOSS_ACKS,
         "ACKs for segments of the", " that give no round trip because a lower segment was sent later."),
    PAIR(137, 138, "segs_cum_acked", "segments", EXPENSIVE, sequence_get_counter, SEQUENCE_CUMULATIVELY_ACKED,
         "Segments of the", " whose first ACK was not for their end sequence number."),
    PAIR(139, 140, "duplicate_acks", "packets", EXPENSIVE, sequence_get_counter, SEQUENCE_DUPLICATE_ACKS,
         "ACKs without payload for segments of the", " that repeat the last number and window."),
    PAIR(141, 142, "triple_dupacks", "events", EXPENSIVE, sequence_get_counter, SEQUENCE_TRIPLE_DUPLICATES,
         "Times that the", " was sent a third consecutive duplicate ACK."),
    PAIR(143, 144, "max_retrans", "resends", EXPENSIVE, sequence_get_counter, SEQUENCE_MAX_RETRANSMISSIONS,
         "Maximum number of times that the", " retransmitted one unacknowledged segment."),
    PAIR(145, 146, "min_retr_time", "s", EXPENSIVE, sequence_get_delay_min, DELAY_RETRANSMISSION,
         "Shortest delay before the", " retransmitted an unacknowledged segment."),
    PAIR(147, 148, "max_retr_time", "s", EXPENSIVE, sequence_get_delay_max, DELAY_RETRANSMISSION,
         "Longest delay before the", " retransmitted an unacknowledged segment."),
    PAIR(149, 150, "avg_retr_time", "s", EXPENSIVE, sequence_get_delay_mean, DELAY_RETRANSMISSION,
         "Mean delay before the", " retransmitted an unacknowledged segment."),
    PAIR(151, 152, "sdv_retr_time", "s", EXPENSIVE, sequence_get_delay_stddev, DELAY_RETRANSMISSION,
         "Standard deviation of the delays before the", " retransmitted an unacknowledged segment."),

    SERIES(153, 154, 155, 156, 157, 158, 159, "data_wire_a_b", "bytes", series_compute_wire_length,
           SIDE_CLIENT, "wire size of the client's packets"),
    SERIES(160, 161, 162, 163, 164, 165, 166, "data_ip_a_b", "bytes", series_compute_ip_length, SIDE_CLIENT,
           "IP length of the client's packets"),
    SERIES(167, 168, 169, 170, 171, 172, 173, "data_control_a_b", "bytes", series_compute_header_length,
           SIDE_CLIENT, "header size of the client's packets"),
    SERIES(174, 175, 176, 177, 178, 179, 180, "data_wire_b_a", "bytes", series_compute_wire_length,
           SIDE_SERVER, "wire size of the server's packets"),
    SERIES(181, 182, 183, 184, 185, 186, 187, "data_ip_b_a", "bytes", series_compute_ip_length, SIDE_SERVER,
           "IP length of the server's packets"),
    SERIES(188, 189, 190, 191, 192, 193, 194, "data_control_b_a", "bytes", series_compute_header_length,
           SIDE_SERVER, "header size of the server's packets"),
    SERIES(195, 196, 197, 198, 199, 200, 201, "iat_a_b", "s", series_compute_interarrival, SIDE_CLIENT,
           "inter-arrival time of the client's packets"),
    SERIES(202, 203, 204, 205, 206, 207, 208, "iat_b_a", "s", series_compute_interarrival, SIDE_SERVER,
           "inter-arrival time of the server's packets"),

    { { MOORE_SINCE_LAST_CONNECTION, "s",
        "Time since the previous flow between the same two addresses began.",
        EXPORT_ONLY }, compute_missing },
    ROW(210, "no_transitions_bulk_trans", "count", timing_compute_transitions, SIDE_BOTH, 0,
        "Bulk runs, plus 1 if there are some and the last run is not one.", NUMERIC),
    ROW(211, "time_spent_in_bulk", "s", timing_compute_mode_time, SIDE_BOTH, MODE_BULK,
        "Total length of the bulk runs.", NUMERIC),
    ROW(212, "duration", "s", timing_compute_duration, SIDE_BOTH, 0,
        "Time from the first packet to the last.", NUMERIC),
    ROW(213, "percent_bulk", "percent", timing_compute_mode_percent, SIDE_BOTH, MODE_BULK,
        "Percentage of the duration spent in bulk runs.", NUMERIC),
    ROW(214, "time_spent_idle", "s", timing_compute_mode_time, SIDE_BOTH, MODE_IDLE,
        "Total length of the gaps of more than 2 s.", NUMERIC),
    ROW(215, "percent_idle", "percent", timing_compute_mode_percent, SIDE_BOTH, MODE_IDLE,
        "Percentage of the duration spent in gaps of more than 2 s.", NUMERIC),
    ROW(216, "effective_bandwidth", "bytes/s", timing_compute_bandwidth, SIDE_BOTH, 0,
        "Highest wire rate over a block of at least 0.1 s.", NUMERIC),
    PAIR(217, 218, "effective_bandwidth", "bytes/s", NUMERIC, timing_compute_bandwidth, 0,
         "Highest wire rate of the", " over a block of at least 0.1 s."),
    RANKS(219, 220, 221, 222, 223, 224, 225, 226, 227, 228, "fft_all", SIDE_BOTH, "all"),
    RANKS(229, 230, 231, 232, 233, 234, 235, 236, 237, 238, "fft_a_b", SIDE_CLIENT, "the client's"),
    RANKS(239, 240, 241, 242, 243, 244, 245, 246, 247, 248, "fft_b_a", SIDE_SERVER, "the server's"),
};
/* clang-format on */

const feature_set_t moore_features = { definitions, G_N_ELEMENTS(definitions) };
