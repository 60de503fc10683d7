#include "taxonomy/application.h"

#include <glib.h>
#include <netinet/in.h>
#include <string.h>

static const char table_text[] = {
#embed "../../etc/applications.csv" suffix(, 0)
};

enum {
    COLUMN_NAME,
    COLUMN_CLASS,
    COLUMN_IP_PROTOCOL,
    COLUMN_PORTS,
    COLUMN_TLS_PORTS,
    COLUMN_MONITOR_NAMES,
    COLUMN_COUNT
};

typedef struct {
    application_t *rows;
    size_t row_count;
    const application_t *by_ip_protocol[UINT8_MAX + 1];
    GHashTable *by_tls_port;
} application_table_t;

/* The table is compiled in, so a malformed field is a programming error. */
static uint16_t parse_number(const char *text, uint16_t max_value)
{
    guint64 value = 0;
    if (!g_ascii_string_to_unsigned(text, 10, 1, max_value, &value, nullptr))
        g_error("etc/applications.csv: '%s' is not a number from 1 to %u", text, max_value);
    return value;
}

static void parse_ports(application_t *application, const char *text)
{
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    application->port_count = g_strv_length(words);
    application_port_t *ports = g_new(application_port_t, application->port_count);
    for (size_t i = 0; i < application->port_count; i++) {
        bool is_tcp = g_str_has_prefix(words[i], "tcp/");
        if (!is_tcp && !g_str_has_prefix(words[i], "udp/"))
            g_error("etc/applications.csv: the port '%s' starts with neither tcp/ nor udp/", words[i]);
        ports[i] = (application_port_t){ is_tcp ? IPPROTO_TCP : IPPROTO_UDP,
                                         parse_number(words[i] + strlen("tcp/"), UINT16_MAX) };
    }
    application->ports = ports;
}

static void add_row(application_table_t *table, const char *line)
{
    g_auto(GStrv) fields = g_strsplit(line, ",", -1);
    if (g_strv_length(fields) != COLUMN_COUNT)
        g_error("etc/applications.csv: the row '%s' does not have %d fields", line, COLUMN_COUNT);
    application_t *application = &table->rows[table->row_count++];
    application->name = g_intern_string(fields[COLUMN_NAME]);
    application->class_name = g_intern_string(fields[COLUMN_CLASS]);
    if (*fields[COLUMN_IP_PROTOCOL])
        table->by_ip_protocol[parse_number(fields[COLUMN_IP_PROTOCOL], UINT8_MAX)] = application;
    parse_ports(application, fields[COLUMN_PORTS]);

    g_autoptr(GStrvBuilder) monitor_names = g_strv_builder_new();
    g_auto(GStrv) names = g_strsplit(fields[COLUMN_MONITOR_NAMES], " ", -1);
    g_auto(GStrv) tls_ports = g_strsplit(fields[COLUMN_TLS_PORTS], " ", -1);
    g_strv_builder_addv(monitor_names, (const char **)names);
    for (char **port = tls_ports; *port; port++) {
        g_autofree char *name = g_strconcat("tls/", *port, nullptr);
        g_strv_builder_add(monitor_names, name);
        g_hash_table_insert(table->by_tls_port, GUINT_TO_POINTER(parse_number(*port, UINT16_MAX)),
                            application);
    }
    application->monitor_names = (const char *const *)g_strv_builder_end(monitor_names);
}

static gpointer parse_table(gpointer)
{
    g_auto(GStrv) lines = g_strsplit(table_text, "\n", -1);
    application_table_t *table = g_new0(application_table_t, 1);
    table->rows = g_new0(application_t, g_strv_length(lines));
    table->by_tls_port = g_hash_table_new(nullptr, nullptr);
    for (char **line = lines + 1; *line; line++)
        if (**line && **line != '#')
            add_row(table, *line);
    return table;
}

static const application_table_t *get_table(void)
{
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, parse_table, nullptr);
}

const application_t *application_list_all(size_t *count)
{
    *count = get_table()->row_count;
    return get_table()->rows;
}

const application_t *application_find_by_ip_protocol(uint8_t protocol)
{
    return get_table()->by_ip_protocol[protocol];
}

const application_t *application_find_by_tls_port(uint16_t port)
{
    return g_hash_table_lookup(get_table()->by_tls_port, GUINT_TO_POINTER(port));
}
