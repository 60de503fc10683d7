#include "detect/login.h"

#include <glib.h>
#include <stdio.h>

#include "base/clock.h"

enum {
    MIN_FAILED_SESSIONS = 16,
    MAX_MEAN_INTERVAL_S = 45, /* A mail client that polls every minute is slower. */
    SUCCESS_PENALTY = 2,
    MAX_DURATION_S = 60,
    MIN_CLIENT_PAYLOAD = 16, /* More than a health check's QUIT or PING. */
    MAX_PAYLOAD = 8192,
    MIN_CERTIFICATE_PAYLOAD = 1500,
    MIN_TURNS = 2, /* A greeting or a handshake precedes the rejection. */
    TLS_TURNS = 3,
    TLS_RECORD_OVERHEAD = 22,
    MAX_PLAIN_TURNS = 6, /* SMTP takes the most: greeting, EHLO, AUTH, user, password, QUIT. */
    MAX_LOGIN_TURNS = 4, /* After the last large payload. */
};

typedef struct {
    uint16_t port;
    uint8_t handshake_turns; /* Turns that may have large payloads before the login, apart from TLS. */
    bool is_mail, includes_encryption;
    bool ends_with_error;    /* After a successful login, the client has the last payload: its logout. */
    uint8_t min_turns;       /* A session with fewer ended before the login, like a host key query. */
    uint8_t max_turns;       /* If not 0: the turn of the login's reply, which is large after a success. */
    uint8_t min_error_bytes; /* A shorter last reply is a password request, which ends a health check. */
    bool (*is_rejected)(const flow_t *flow); /* If set, it replaces the tests of the dialogue. */
} login_service_t;

/* The sizes of a Redis login are those of any short request, so the first reply must be the error WRONGPASS,
 * or "ERR invalid password" before Redis 6. */
static bool is_redis_login_rejected(const flow_t *flow)
{
    const uint8_t *status = flow->payload_summary[SIDE_SERVER].first_bytes;
    return memcmp(status, "-WRO", 4) == 0 ||
           (memcmp(status, "-ERR", 4) == 0 &&
            flow->payload_bytes[SIDE_SERVER] % strlen("-ERR invalid password\r\n") == 0);
}

static const login_service_t services[] = {
    { 22, 4, .includes_encryption = true,
      .min_turns = 4 },                   /* SSH; also the pattern for the class INTERACTIVE */
    { 3306, 3, .ends_with_error = true }, /* MySQL */
    { 143, 3, .is_mail = true },          /* IMAP; also for MAIL */
    { 21, 3 },
    { 23, 3 },
    { 25, 3, .is_mail = true },
    { 110, 3, .is_mail = true },
    { 465, 3, .is_mail = true },
    { 587, 3, .is_mail = true },
    { 993, 3, .is_mail = true },
    { 995, 3, .is_mail = true },
    { 1433, 4, .includes_encryption = true, .ends_with_error = true, .max_turns = 4 },
    { 1521, 6, .ends_with_error = true },
    { 3389, 6, .includes_encryption = true },
    { 5432, 3, .ends_with_error = true, .min_error_bytes = 48 },
    { 5900, 3 },
    { 6379, .is_rejected = is_redis_login_rejected },
};

static const login_service_t *find_service(uint16_t port)
{
    for (size_t i = 0; i < G_N_ELEMENTS(services); i++)
        if (services[i].port == port)
            return &services[i];
    return nullptr;
}

bool login_is_service_port(uint16_t port)
{
    return find_service(port);
}

bool login_is_mail_port(uint16_t port)
{
    const login_service_t *service = find_service(port);
    return service && service->is_mail;
}

/* DATABASE is left out: a Memcached request looks like a failed login. */
static const login_service_t *find_service_of_class(const char *class_name)
{
    return strcmp(class_name, "INTERACTIVE") == 0 ? find_service(22)
           : strcmp(class_name, "MAIL") == 0      ? find_service(143)
                                                  : nullptr;
}

static bool may_have_rejected_login(const login_service_t *service, const dialogue_t *dialogue, bool has_tls)
{
    unsigned last_reply_bytes = dialogue->reply_sizes[0] ?: DIALOGUE_LARGE_PAYLOAD;
    if (service->max_turns &&
        (dialogue->turn_count > service->max_turns || last_reply_bytes == DIALOGUE_LARGE_PAYLOAD))
        return false;
    if (service->min_error_bytes &&
        last_reply_bytes < service->min_error_bytes + (has_tls ? TLS_RECORD_OVERHEAD : 0u))
        return false;
    return dialogue->may_have_error_reply && dialogue->turn_count >= MAX(service->min_turns, MIN_TURNS) &&
           (dialogue->is_server_last || !service->ends_with_error);
}

static bool is_failed_login(const login_service_t *service, const flow_t *flow)
{
    if (service->is_rejected)
        return service->is_rejected(flow);
    const dialogue_t *dialogue = &flow->dialogue;
    uint64_t client_bytes = flow->payload_bytes[SIDE_CLIENT], server_bytes = flow->payload_bytes[SIDE_SERVER];
    bool has_tls = !service->includes_encryption && server_bytes >= MIN_CERTIFICATE_PAYLOAD;
    return client_bytes >= MIN_CLIENT_PAYLOAD && server_bytes > 0 &&
           MAX(client_bytes, server_bytes) <= MAX_PAYLOAD &&
           flow->last_ns - flow->first_ns <= MAX_DURATION_S * NS_PER_S &&
           dialogue->last_large_turn <= service->handshake_turns + (has_tls ? TLS_TURNS : 0) &&
           may_have_rejected_login(service, dialogue, has_tls) &&
           (dialogue->has_repeated_reply ||
            dialogue->turn_count <= MAX(MAX_PLAIN_TURNS, dialogue->last_large_turn + MAX_LOGIN_TURNS));
}

/* Sessions differ in the length of the password and in the number of attempts. */
static bool has_similar_size(const flow_t *flow, const uint32_t typical_bytes[SIDE_COUNT])
{
    for (side_t side = 0; side < SIDE_COUNT; side++)
        if (ABS((int64_t)flow->payload_bytes[side] - typical_bytes[side]) > 96 + typical_bytes[side] / 4)
            return false;
    return true;
}

bool login_observe(tracker_table_t *trackers, const contact_t *contact, const char *predicted_class,
                   finding_t *finding)
{
    const flow_t *flow = contact->flow;
    const login_service_t *service =
        find_service(contact->target_port) ?: find_service_of_class(predicted_class);
    if (!service)
        return false;
    bool has_failed = is_failed_login(service, flow);
    tracker_key_t key = { *contact->source, .port = contact->target_port, .kind = TRACK_LOGIN };
    tracker_t *tracker = tracker_table_get(trackers, &key, contact, has_failed);
    if (!tracker)
        return false;
    if (flow->first_ns - tracker->start_ns > (int64_t)MIN_FAILED_SESSIONS * MAX_MEAN_INTERVAL_S * NS_PER_S)
        tracker->evidence = 0;

    /* A majority vote (Boyer and Moore) finds the typical size. */
    uint32_t *typical_bytes = tracker->login.payload_bytes;
    for (side_t side = 0; has_failed && tracker->evidence == 0 && side < SIDE_COUNT; side++)
        typical_bytes[side] = flow->payload_bytes[side];
    if (!has_failed || !has_similar_size(flow, typical_bytes)) {
        tracker->evidence -= MIN(tracker->evidence, has_failed ? 1 : SUCCESS_PENALTY);
        return false;
    }
    tracker_add_evidence(tracker, contact, 1);
    if (tracker->evidence < MIN_FAILED_SESSIONS)
        return false;

    *finding = (finding_t){ { flow->proto, true, contact->target_port,
                              .payload_bytes = { typical_bytes[SIDE_CLIENT], typical_bytes[SIDE_SERVER] } },
                            tracker->start_ns };
    snprintf(finding->evidence, sizeof(finding->evidence),
             "password guessing: %u sessions of about %u bytes within %.0f s, none of which transferred data",
             tracker->evidence, typical_bytes[SIDE_CLIENT] + typical_bytes[SIDE_SERVER],
             ceil(clock_ns_to_seconds(flow->last_ns - tracker->start_ns)));
    tracker->key_hash = 0;
    return true;
}

bool login_matches(const attack_scope_t *scope, const contact_t *contact)
{
    const flow_t *flow = contact->flow;
    if (contact->outcome != CONTACT_SESSION || contact->target_port != scope->port ||
        flow->end_reason == FLOW_OPEN)
        return false;
    /* A stored row has no dialogue, and a service on another port has no known pattern; then the size
     * decides. */
    const login_service_t *service = find_service(scope->port);
    return service && (flow->dialogue.turn_count || service->is_rejected)
               ? is_failed_login(service, flow)
               : has_similar_size(flow, scope->payload_bytes);
}
