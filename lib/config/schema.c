#include "config/schema.h"

#include "record/direction.h"

static constexpr int64_t DAY = 86400 * NS_PER_S;
static constexpr int64_t KIB = 1024;
static constexpr int64_t MIB = 1024 * KIB;
static constexpr int64_t GB = 1'000'000'000;
#define FIELD(member) offsetof(config_t, member), sizeof(((config_t *)nullptr)->member)

enum {
    MAX_SNAPLEN = 262144
};

const setting_t settings[] = {
    { "capture.interfaces", &setting_type_interfaces, FIELD(capture.interfaces),
      "The interfaces to capture on, such as \"eth0 eth1\", or \"any\" for all.\n"
      "\"eth1+eth2\" joins interfaces into one link, as for the two outputs of a tap.\n"
      "With none, ntcd only serves its socket and its database.",
      .needs_restart = true },
    { "capture.filter", &setting_type_filter, FIELD(capture.filter),
      "Capture only the packets that match this pcap-filter(7) expression, such as \"not port 22\".\n"
      "Host names must be in /etc/hosts.",
      .needs_restart = true },
    { "capture.promiscuous", &setting_type_bool, FIELD(capture.promiscuous),
      "Also capture packets that are addressed to other hosts, as on a mirror port.", .needs_restart = true },
    { "capture.buffer_size", &setting_type_size, FIELD(capture.buffer_size),
      "The kernel's buffer for each capture thread. Raise it if bursts cause kernel drops.", .min = 4 * KIB,
      .max = 1024 * MIB, .needs_restart = true },
    { "capture.snaplen", &setting_type_count, FIELD(capture.snaplen),
      "Bytes to capture from each packet. Below about 400, classification accuracy decreases.", .min = 64,
      .max = MAX_SNAPLEN, .needs_restart = true },
    { "capture.threads", &setting_type_count, FIELD(capture.threads), "Capture threads for each interface.",
      .min = 1, .max = 64, .needs_restart = true },
    { "capture.spread", &setting_type_fanout_mode, FIELD(capture.fanout_mode),
      "How packets are distributed among those threads. \"hosts\" hashes the address pair. \"flows\" is "
      "the\n"
      "kernel's hash: better balanced with few hosts, but it separates IP fragments and the two directions "
      "of a\n"
      "VXLAN or Geneve tunnel from their flows.",
      .needs_restart = true },

    { "flow.idle_timeout", &setting_type_duration, FIELD(flow.idle_ns),
      "A flow ends after this long without a packet. Setting it also sets flow.tcp_idle_timeout, unless "
      "that\n"
      "is set too.",
      .min = NS_PER_MS, .max = 365 * DAY },
    { "flow.tcp_idle_timeout", &setting_type_duration, FIELD(flow.tcp_idle_ns),
      "The idle timeout of TCP flows.", .min = NS_PER_MS, .max = 365 * DAY },
    { "flow.active_timeout", &setting_type_duration, FIELD(flow.active_ns),
      "A flow that lasts longer is continued in a new row, with the same prediction.", .min = NS_PER_MS,
      .max = 3650 * DAY },
    { "flow.linger", &setting_type_duration, FIELD(flow.linger_ns),
      "How long a closed TCP connection waits for late packets.", .max = DAY },
    { "flow.max_flows", &setting_type_count, FIELD(flow.max_flows),
      "The maximum number of open flows, divided equally among all capture threads. Above it, flows are\n"
      "stored early as \"evicted\", unanswered ones first.",
      .min = 1, .max = FLOW_MAX_FLOWS_LIMIT, .needs_restart = true },
    { "flow.vlan_in_key", &setting_type_bool, FIELD(flow.vlan_in_key),
      "Never join packets from different VLANs, not even the two directions of a connection." },
    { "flow.decapsulate", &setting_type_bool, FIELD(flow.decapsulate),
      "Record the flows inside tunnels such as GRE, VXLAN, GTP-U and L2TP instead of the tunnel." },
    { "flow.drop_duplicates", &setting_type_bool, FIELD(flow.drop_duplicates),
      "Drop duplicate packets, such as those that a mirror port produces." },
    { "flow.payload_bytes", &setting_type_count, FIELD(flow.payload_bytes),
      "The number of leading payload bytes stored for each direction of a flow. 0 stores none.",
      .max = PAYLOAD_MAX_STORED_BYTES },
    { "flow.server_names", &setting_type_bool, FIELD(flow.server_names),
      "Extract server names from TLS, QUIC, HTTP and DNS. flow.payload_bytes = 0 implies no." },

    { "network.local", &setting_type_networks, offsetof(config_t, flow.local_networks), sizeof(void *),
      "The site's prefixes, which give each new flow its direction and tell local hosts from remote ones.\n"
      "A list replaces the default: the private, link-local and loopback ranges." },

    { "store.state_dir", &setting_type_string, FIELD(state_dir),
      "The directory of the database, " DB_FILE_NAME ".", .needs_restart = true },
    { "store.db", &setting_type_string, FIELD(db_file),
      "The path of the database file. It overrides store.state_dir.", .needs_restart = true },
    { "store.max_age", &setting_type_duration, FIELD(max_age_ns),
      "Flows are removed this long after they were stored, unless they have a label. 0 is no limit.",
      .min = NS_PER_MS, .max = 36500 * DAY, .allows_zero = true, .deletes_data = true },
    { "store.max_size", &setting_type_size, FIELD(max_bytes),
      "The oldest flows without a label are removed to keep the database and its WAL below this size.\n"
      "0 is no limit.",
      .min = 100000, .max = 1000000 * GB, .allows_zero = true, .deletes_data = true },
    { "store.summary_age", &setting_type_duration, FIELD(summary_age_ns),
      "The totals of an hour are removed this long after its flows were. 0 is no limit.", .min = NS_PER_MS,
      .max = 36500 * DAY, .allows_zero = true, .deletes_data = true },
    { "store.queue_size", &setting_type_size, FIELD(queue_size),
      "Memory for rows queued while the database is locked or the disk is full. Above it, rows are\n"
      "dropped and counted.",
      .min = 64 * KIB, .max = 16384 * MIB, .needs_restart = true },

    { "catalog.file", &setting_type_string, FIELD(catalog_file),
      "A CSV file of the site's own services, with the columns service, class, domains and prefixes. Its "
      "rows\n"
      "outrank the bundled catalog. It is read again on every reload." },

    { "detect.attacks", &setting_type_bool, FIELD(detect_attacks),
      "Detect scans, floods and password guessing, and give their flows the class ATTACK.",
      .needs_restart = true },

    { "export.json", &setting_type_string, FIELD(export.json_path),
      "A file to which each finished row and each event is appended as a line of JSON, such as\n"
      "/var/log/ntcd/flows.json. A reload reopens it.",
      .needs_restart = true },
    { "export.ipfix", &setting_type_collector, FIELD(export.ipfix.url),
      "The IPFIX collector: udp://HOST:PORT or tcp://HOST:PORT. The systemd service also needs the drop-in\n"
      "ipfix.conf; see integration.md.",
      .needs_restart = true },
    { "export.ipfix_domain", &setting_type_count, FIELD(export.ipfix.domain_id),
      "The observation domain id. 0 derives it from the host name and the database path.", .max = UINT32_MAX,
      .needs_restart = true },
    { "export.ipfix_biflow", &setting_type_bool, FIELD(export.ipfix.is_biflow),
      "Send one RFC 5103 record for a row instead of one record for each direction. Many collectors ignore\n"
      "its reverse counters.",
      .needs_restart = true },
    { "export.ipfix_strings", &setting_type_bool, FIELD(export.ipfix.has_strings),
      "Send the application, class, service and server name as variable-length strings in each record.",
      .needs_restart = true },
    { "export.ipfix_fixed_strings", &setting_type_bool, FIELD(export.ipfix.has_fixed_strings),
      "Pad or truncate the class to 32 bytes and the service to 64. nfacctd reads them only in that form.",
      .needs_restart = true },
    { "export.ipfix_message_size", &setting_type_count, FIELD(export.ipfix.message_size),
      "The maximum size of a message in bytes, without IP and UDP headers.", .min = IPFIX_MIN_MESSAGE_SIZE,
      .max = IPFIX_MAX_MESSAGE_SIZE, .needs_restart = true },
    { "export.ipfix_template_interval", &setting_type_duration, FIELD(export.ipfix.template_interval_ns),
      "Over UDP, the templates and options records are repeated at this interval.", .min = NS_PER_S,
      .max = DAY, .needs_restart = true },
    { "export.ipfix_rate", &setting_type_count, FIELD(export.ipfix.messages_per_second),
      "Over UDP, the maximum number of messages per second. A message holds about nine rows.", .min = 100,
      .max = 1000000, .needs_restart = true },
    { "export.queue_size", &setting_type_size, FIELD(export.queue_size),
      "Memory for the rows that wait for export.json, and as much for export.ipfix. Above it, live capture\n"
      "drops and counts them.",
      .min = 256 * KIB, .max = 16384 * MIB, .needs_restart = true },

    { "model.file", &setting_type_string, FIELD(model_file),
      "A model to use instead of the bundled one. It is activated whenever it changes, and stays active "
      "until\n"
      "another is promoted." },
    { "train.workers", &setting_type_count, FIELD(train_workers),
      "Worker processes for \"ntcctl train\". 0 is one for each processor.", .max = 256 },

    { "control.socket", &setting_type_string, FIELD(socket),
      "The path of the Unix socket that ntcctl connects to.", .needs_restart = true },
    { "control.admin_group", &setting_type_group, FIELD(admin_group),
      "Root and the daemon's own user may label, train, prune, reload and stop. So may the members of this\n"
      "group, if they are in the daemon's group too." },
};

const size_t settings_count = G_N_ELEMENTS(settings);

static_assert(G_N_ELEMENTS(settings) <= 64, "config_t.explicit_mask has a bit for each setting");

void settings_set_defaults(config_t *config)
{
    *config = (config_t){
        .capture = { .promiscuous = true, .buffer_size = 64 * MIB, .snaplen = MAX_SNAPLEN, .threads = 1 },
        .flow = flow_settings_get_defaults(),
        .state_dir = DEFAULT_STATE_DIRECTORY,
        .max_age_ns = 30 * DAY,
        .max_bytes = 10 * GB,
        .summary_age_ns = 400 * DAY,
        .queue_size = 64 * MIB,
        .detect_attacks = true,
        .export = { .ipfix = { .message_size = 1360,
                               .messages_per_second = 2000,
                               .template_interval_ns = 15 * NS_PER_S,
                               .has_strings = true },
                    .queue_size = 32 * MIB },
        .socket = DEFAULT_SOCKET,
    };
    config->flow.local_networks = direction_get_default_networks();
}
