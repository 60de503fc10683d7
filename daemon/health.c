#include "daemon/health.h"

#include <inttypes.h>
#include <systemd/sd-daemon.h>

#include "base/log.h"
#include "daemon/detection.h"

enum {
    HISTORY_LENGTH = 10
};

static constexpr int64_t HISTORY_INTERVAL_NS = 60 * NS_PER_S;
static constexpr int64_t DROP_LOG_INTERVAL_NS = 60 * NS_PER_S;
static constexpr uint64_t TICK_US = 1'000'000;

struct health {
    service_t *service;
    struct event *timer;
    bool has_watchdog;
    health_snapshot_t history[HISTORY_LENGTH];           /* Oldest first. */
    health_snapshot_t last_drop_log, last_watchdog_ping; /* Snapshots at the time of each event. */
};

void health_get_snapshot(const service_t *service, health_snapshot_t *out)
{
    *out = (health_snapshot_t){ .steady_ns = clock_get_monotonic_ns(), .capture.heartbeat_ns = INT64_MAX };
    for (size_t i = 0; i < service->interfaces->len; i++) {
        capture_interface_stats_t interface_stats;
        capture_interface_get_stats(service->interfaces->pdata[i], &interface_stats);
        capture_interface_add_stats(&out->capture, &interface_stats);
    }
    store_get_stats(service->store, &out->store);
    exporter_get_stats(service->exporter, out->export);
}

const health_snapshot_t *health_get_oldest_snapshot(const health_t *health)
{
    return &health->history[0];
}

static void append_snapshot(health_t *health, const health_snapshot_t *current)
{
    health_snapshot_t *newest = &health->history[HISTORY_LENGTH - 1];
    if (current->steady_ns - newest->steady_ns < HISTORY_INTERVAL_NS)
        return;
    memmove(health->history, health->history + 1, sizeof(health->history) - sizeof(*newest));
    *newest = *current;
}

static void log_drops(health_t *health, const health_snapshot_t *current)
{
    uint64_t kernel_drops = current->capture.kernel_drops - health->last_drop_log.capture.kernel_drops;
    uint64_t interface_drops =
        current->capture.interface_drops - health->last_drop_log.capture.interface_drops;
    if (kernel_drops > 0)
        log_warning("the kernel dropped %" PRIu64 " packets because the capture buffer was full; raise "
                    "capture.buffer_size or capture.threads, or set capture.filter",
                    kernel_drops);
    if (interface_drops > 0)
        log_warning("the interfaces dropped %" PRIu64
                    " packets before capture; see 'ethtool -g' and 'ethtool -S'",
                    interface_drops);
    if (kernel_drops > 0 || interface_drops > 0)
        health->last_drop_log = *current;
}

static void ping_watchdog(health_t *health, const health_snapshot_t *current)
{
    if (current->capture.heartbeat_ns <= health->last_watchdog_ping.steady_ns ||
        current->store.heartbeat == health->last_watchdog_ping.store.heartbeat)
        return;
    sd_notify(0, "WATCHDOG=1");
    health->last_watchdog_ping = *current;
}

static void on_tick(int, short, void *context)
{
    health_t *health = context;
    health_snapshot_t current;
    health_get_snapshot(health->service, &current);
    append_snapshot(health, &current);
    detection_flush(health->service->detection);
    if (current.steady_ns - health->last_drop_log.steady_ns >= DROP_LOG_INTERVAL_NS)
        log_drops(health, &current);
    if (health->has_watchdog)
        ping_watchdog(health, &current);
}

health_t *health_new(service_t *service)
{
    health_t *health = g_new0(health_t, 1);
    health->service = service;
    int64_t now_ns = clock_get_monotonic_ns();
    for (size_t i = 0; i < HISTORY_LENGTH; i++)
        health->history[i].steady_ns = now_ns;
    health->last_drop_log.steady_ns = now_ns - DROP_LOG_INTERVAL_NS;

    uint64_t watchdog_us;
    health->has_watchdog = sd_watchdog_enabled(0, &watchdog_us) > 0;
    uint64_t tick_us = health->has_watchdog ? MIN(TICK_US, watchdog_us / 8) : TICK_US;
    health->timer = event_new(service->base, -1, EV_PERSIST, on_tick, health);
    event_add(health->timer, &(struct timeval){ tick_us / TICK_US, tick_us % TICK_US });
    return health;
}

void health_free(health_t *health)
{
    if (!health)
        return;
    health_snapshot_t current;
    health_get_snapshot(health->service, &current);
    log_drops(health, &current);
    event_free(health->timer);
    g_free(health);
}
