#include "export/ipfix_output.h"

#include "base/clock.h"
#include "export/collector_socket.h"
#include "export/ipfix_encoder.h"

enum {
    /* After a UDP error, the templates probe the collector: rows follow if no ICMP error arrives in this
     * time. */
    PROBE_TIMEOUT_MS = 100
};

/* After an idle period, the messages of this much time may be sent without a delay between them. */
static constexpr int64_t MAX_BURST_NS = 4 * NS_PER_MS;

typedef struct {
    export_output_t output;
    ipfix_settings_t settings;
    ipfix_encoder_t *encoder;
    GQueue flow_messages; /* Of ipfix_message_t. They outlive a transport session. */
    int64_t next_send_ns;
    bool has_failed; /* An earlier session ended with an error. */

    /* The transport session. */
    collector_socket_t collector;
    GQueue template_messages; /* They precede flow_messages. */
    uint32_t sequence_number;
    size_t sent_size; /* Of the first unsent message. */
    int64_t next_templates_ns;
    uint32_t last_flow_count; /* Of the last message that was sent. */
} ipfix_output_t;

static void wait_for_rate_limit(ipfix_output_t *ipfix)
{
    int64_t now_ns = clock_get_monotonic_ns();
    if (ipfix->next_send_ns > now_ns)
        g_usleep((ipfix->next_send_ns - now_ns) / 1000);
    ipfix->next_send_ns =
        MAX(ipfix->next_send_ns, now_ns - MAX_BURST_NS) + NS_PER_S / ipfix->settings.messages_per_second;
}

static int send_messages(ipfix_output_t *ipfix, GQueue *messages, ntc_error_t *err)
{
    for (ipfix_message_t *message; (message = g_queue_peek_head(messages));) {
        if (ipfix->collector.address.is_udp)
            wait_for_rate_limit(ipfix);
        if (ipfix->sent_size == 0)
            ipfix_message_update_header(message, ipfix->sequence_number);
        int ret =
            collector_socket_send(&ipfix->collector, message->bytes, message->size, &ipfix->sent_size, err);
        if (ret != NTC_OK)
            return ret;
        ipfix->sent_size = 0;
        ipfix->sequence_number += message->record_count;
        ipfix->output.written_count += message->flow_count;
        ipfix->last_flow_count = message->flow_count;
        g_free(g_queue_pop_head(messages));
    }
    return NTC_OK;
}

static int send_pending_messages(ipfix_output_t *ipfix, ntc_error_t *err)
{
    collector_socket_t *collector = &ipfix->collector;
    bool is_udp = collector->address.is_udp, is_new_session = collector->fd < 0;
    int ret =
        is_new_session ? collector_socket_open(collector, err) : collector_socket_check(collector, 0, err);
    if (ret != NTC_OK)
        return ret;

    int64_t now_ns = clock_get_monotonic_ns();
    if (is_new_session ||
        (is_udp && now_ns >= ipfix->next_templates_ns && g_queue_is_empty(&ipfix->template_messages))) {
        ipfix_encoder_write_templates(ipfix->encoder, &ipfix->template_messages);
        /* Flushes are up to EXPORT_FLUSH_INTERVAL_NS apart, and the interval is an upper bound. */
        ipfix->next_templates_ns = now_ns + ipfix->settings.template_interval_ns - EXPORT_FLUSH_INTERVAL_NS;
    }
    ret = send_messages(ipfix, &ipfix->template_messages, err);
    if (ret == NTC_OK && is_new_session && ipfix->has_failed)
        ret = collector_socket_check(collector, PROBE_TIMEOUT_MS, err);
    return ret == NTC_OK ? send_messages(ipfix, &ipfix->flow_messages, err) : ret;
}

static void end_session(ipfix_output_t *ipfix)
{
    collector_socket_close(&ipfix->collector);
    g_queue_clear_full(&ipfix->template_messages, g_free);
    ipfix->sequence_number = 0;
    ipfix->sent_size = 0;
    ipfix->last_flow_count = 0;
}

static int flush_messages(export_output_t *output, ntc_error_t *err)
{
    ipfix_output_t *ipfix = (ipfix_output_t *)output;
    ipfix_encoder_flush(ipfix->encoder, &ipfix->flow_messages);
    int ret = send_pending_messages(ipfix, err);
    if (ret == NTC_OK || ret == -EAGAIN)
        return ret;
    if (ipfix->collector.address.is_udp) /* The ICMP error is the response to the previous datagram. */
        output->rejected_count += ipfix->last_flow_count;
    ipfix->has_failed = true;
    end_session(ipfix);
    return ret;
}

static void add_record(export_output_t *output, const flow_record_t *record)
{
    ipfix_output_t *ipfix = (ipfix_output_t *)output;
    ipfix_encoder_add_record(ipfix->encoder, record, &ipfix->flow_messages);
}

static void destroy_output(export_output_t *output)
{
    ipfix_output_t *ipfix = (ipfix_output_t *)output;
    end_session(ipfix);
    g_queue_clear_full(&ipfix->flow_messages, g_free);
    ipfix_encoder_free(ipfix->encoder);
    g_free(ipfix);
}

export_output_t *ipfix_output_new(const ipfix_settings_t *settings, const collector_address_t *address)
{
    ipfix_output_t *ipfix = g_new(ipfix_output_t, 1);
    *ipfix = (ipfix_output_t){
        .output = { .add_record = add_record, .flush = flush_messages, .destroy = destroy_output },
        .settings = *settings,
        .encoder = ipfix_encoder_new(settings),
        .collector = { *address, ipfix->settings.url, .fd = -1 },
    };
    return &ipfix->output;
}
