#include "ctl/command.h"

#include <limits.h>
#include <string.h>

#define TIME_RANGE_OPTIONS (OPTION(SINCE) | OPTION(UNTIL))
#define ENDPOINT_OPTIONS (OPTION(DOMAIN) | OPTION(HOST) | OPTION(PORT) | OPTION(PROTO))
#define PREDICTION_OPTIONS \
    (OPTION(CLASS) | OPTION(APPLICATION) | OPTION(SERVICE) | OPTION(MIN_CONFIDENCE) | OPTION(MAX_CONFIDENCE))

const command_t commands[] = {
    { "status", command_run_status, nullptr, 0, 0, 0, "Show capture, model and store status.",
      "Counters are totals since the daemon started. With --db it summarizes the database file.",
      "ntcctl status\nntcctl --json status" },
    { "top", command_run_top, nullptr, 0, 0, OPTION(INTERVAL) | OPTION(COUNT),
      "Monitor the top classes, services and connections.",
      "q quits and the space bar pauses. Without a terminal, or with --json, it prints one snapshot.",
      "ntcctl top\nntcctl top --count 10 --interval 5s" },
    { "flows", command_run_flows, nullptr, 0, 0,
      PREDICTION_OPTIONS | ENDPOINT_OPTIONS | TIME_RANGE_OPTIONS | OPTION(OPEN) | OPTION(LIMIT) |
          OPTION(FOLLOW) | OPTION(UNKNOWN) | OPTION(CSV),
      "List flows, or group the unknown ones.",
      "The newest flow comes last. Text on a terminal shows the newest 50 unless --limit is given; anywhere "
      "else, all that match. CSV and JSON (one object per line) have every column and the Community ID.",
      "ntcctl flows --class WWW --host 10.0.0.0/8 --since 1h\nntcctl flows --follow --port 80,443\n"
      "ntcctl flows --service YouTube\nntcctl flows --domain example.com\n"
      "ntcctl flows --unknown\nntcctl --db flows.db flows --csv > flows.csv" },
    { "traffic", command_run_traffic, nullptr, 0, 0,
      PREDICTION_OPTIONS | ENDPOINT_OPTIONS | TIME_RANGE_OPTIONS | OPTION(OPEN) | OPTION(BY) |
          OPTION(COMPARE) | OPTION(LIMIT) | OPTION(CSV),
      "Sum the traffic by class, service, host and more.",
      "Bytes count in the minute in which they were carried, and hourly totals outlive the flows. A host is "
      "a "
      "local address in either role. Sent and received are seen from the client, server or host, and "
      "otherwise "
      "from the site. Text on a terminal shows 20 rows unless --limit is given. JSON is one object per line.",
      "ntcctl traffic --by service --since 1h\nntcctl traffic --by host --compare 1d\n"
      "ntcctl traffic --by client --service YouTube --since 1d" },
    { "events", command_run_events, nullptr, 0, 0,
      TIME_RANGE_OPTIONS | OPTION(LIMIT) | OPTION(FOLLOW) | OPTION(CSV),
      "List scans, floods and password guessing.",
      "The newest event comes last. --follow prints each new event once, when it is raised. The flows of "
      "events have the class ATTACK.",
      "ntcctl events --since 1d\nntcctl events --follow --json" },
    { "explain", command_run_explain, "ID", 1, 1, OPTION(MODEL), "Explain the prediction for a flow.",
      "It shows the votes by class, the feature contributions, and the flow's first packets.",
      "ntcctl explain 42\nntcctl explain 42 --model candidate" },
    { "doctor", command_run_doctor, nullptr, 0, 0, 0, "Check whether predictions are reliable.",
      "It checks for drops, a one-way mirror port, offloading, a short snap length, duplicates, a full flow "
      "table, low disk and drift, and suggests fixes. The exit status is 0 with no finding, and 1 with a "
      "finding or when the daemon does not respond.",
      "ntcctl doctor\nntcctl --db flows.db doctor" },
    { "metrics", command_run_metrics, nullptr, 0, 0, OPTION(OUTPUT),
      "Print metrics in the Prometheus text format.", nullptr,
      "ntcctl metrics\nntcctl metrics -o /var/lib/prometheus/node-exporter/ntcd.prom" },
    { "report", command_run_report, nullptr, 0, 0, OPTION(OUTPUT) | TIME_RANGE_OPTIONS,
      "Write an HTML report on the traffic and the model.",
      "The page is one file with no scripts or external resources. --json without -o prints its traffic "
      "totals instead.",
      "ntcctl report -o week.html --since 7d" },

    { "label add", command_run_label_add, "NAME", 1, 1, OPTION(FLOW) | ENDPOINT_OPTIONS | TIME_RANGE_OPTIONS,
      "Label one flow, or add a rule.",
      "It sets the label of stored and future flows at once. A new NAME creates a class. A label on one flow "
      "overrides a rule, and the most specific rule overrides the others.",
      "ntcctl label add TIME --port 123 --proto udp\nntcctl label add BACKUP --host 10.0.7.5 --port 9102\n"
      "ntcctl label add CRM --domain crm.example.com\nntcctl label add WWW --flow 42" },
    { "label import", command_run_label_import, "FILE", 1, 1, OPTION(MAP),
      "Import labels from CSV, Zeek or Suricata.",
      "FILE is a CSV of labels, a conn.log or an eve.json, plain or compressed; - is standard input. "
      "An import is only training data. Importing is idempotent, and an invalid file changes nothing.",
      "ntcctl label import labels.csv\nntcctl label import conn.log.gz --map ours.csv" },
    { "label list", command_run_label_list, nullptr, 0, 0, OPTION(CSV),
      "List the labels and their flow counts.",
      "In a store of millions of flows, the flow counts of rules are omitted.", "ntcctl label list" },
    { "label remove", command_run_label_remove, "ID|NAME", 1, 1, 0,
      "Remove one label, or all labels of a class.",
      "An ID is from 'label list'; an import's ID removes all of its labels. Flows get back the label that "
      "they have without it. Models are unchanged until the next training.",
      "ntcctl label remove 3\nntcctl label remove BACKUP" },

    { "train", command_run_train, nullptr, 0, 0, OPTION(WAIT) | OPTION(PROMOTE) | OPTION(FORGET),
      "Train a candidate model on labels and server names.",
      "Capture continues, and the new model keeps the classes of the active one. Interrupting --wait leaves "
      "the "
      "job running. See also 'train status' and 'train cancel'.",
      "ntcctl train --wait --promote", .needs_daemon = true },
    { "train status", command_run_train_status, "[JOB]", 0, 1, OPTION(WAIT),
      "Show a training job, by default the last.", nullptr,
      "ntcctl train status\nntcctl train status --wait" },
    { "train cancel", command_run_train_cancel, nullptr, 0, 0, 0, "Cancel the running job.",
      "The active model is unchanged.", "ntcctl train cancel", .needs_daemon = true },

    { "model list", command_run_model_list, nullptr, 0, 0, OPTION(CSV),
      "List the stored models and their roles.",
      "Wherever a command takes a MODEL, pass its id, an id prefix, or one of these roles: active, "
      "candidate, previous, shadow, default.",
      "ntcctl model list" },
    { "model show", command_run_model_show, "[MODEL|FILE]", 0, 1, 0, "Show a model and its training report.",
      "The default is the active one. A file needs no daemon or database.",
      "ntcctl model show\nntcctl model show candidate" },
    { "model promote", command_run_model_promote, "[MODEL]", 0, 1, 0,
      "Activate a model, by default the candidate.",
      "No packet is lost, and stored flows keep their predictions.", "ntcctl model promote",
      .needs_daemon = true },
    { "model rollback", command_run_model_rollback, nullptr, 0, 0, 0, "Undo the last promotion.", nullptr,
      "ntcctl model rollback", .needs_daemon = true },
    { "model shadow", command_run_model_shadow, "[MODEL|off]", 0, 1, 0,
      "Run a shadow model and compare predictions.",
      "MODEL starts a shadow and off stops it. With no argument it reports disagreements, or starts "
      "the candidate if there is no shadow yet.",
      "ntcctl model shadow candidate\nntcctl model shadow\nntcctl model shadow off" },
    { "model import", command_run_model_import, "FILE", 1, 1, 0,
      "Validate a model file and make it the candidate.", nullptr,
      "ntcctl model import site.model && ntcctl model promote", .needs_daemon = true },
    { "model export", command_run_model_export, "FILE", 1, 1, OPTION(MODEL),
      "Write the active model to a file.",
      "The file is in the format that 'ntcd --model' and 'model import' read.",
      "ntcctl model export site.model\nntcctl model export next.model --model candidate" },
    { "model remove", command_run_model_remove, "MODEL", 1, 1, 0, "Delete a stored model.",
      "The active, default and shadow models cannot be removed. Stored flows keep their predictions.",
      "ntcctl model remove candidate", .needs_daemon = true },

    { "backup", command_run_backup, "FILE", 1, 1, 0, "Copy the database while the daemon runs.",
      "The copy is a consistent snapshot, including the labels and models.",
      "ntcctl backup flows-backup.db" },
    { "prune", command_run_prune, nullptr, 0, 0, OPTION(BEFORE) | OPTION(MAX_SIZE) | OPTION(TOTALS),
      "Remove old flows now.",
      "With no option it applies store.max_age and store.max_size. Labels, labelled flows and models are "
      "kept, and so are the hourly totals unless --totals is given.",
      "ntcctl prune --before 7d\nntcctl prune --before 90d --totals\nntcctl prune --max-size 2GB",
      .needs_daemon = true },
    { "reload", command_run_reload, nullptr, 0, 0, 0, "Reload the configuration file.",
      "The reload is atomic. Settings that require a restart are listed.", "ntcctl reload",
      .needs_daemon = true },
    { "stop", command_run_stop, nullptr, 0, 0, 0, "Stop the daemon.",
      "It returns when the open flows are stored.", "ntcctl stop", .needs_daemon = true },

    { "help", command_run_help, "[COMMAND]", 0, 2, 0, "Describe a command.", nullptr,
      "ntcctl help label add" },
    { "manual", command_run_manual },
    { "complete", command_run_complete, "WORD...", 1, UINT_MAX },
    {},
};

const char *command_get_subcommand(const command_t *command, const char *group)
{
    size_t length = strlen(group);
    bool is_in_group = strncmp(command->name, group, length) == 0 && command->name[length] == ' ';
    return is_in_group ? command->name + length + 1 : nullptr;
}

bool command_is_group(const char *word)
{
    const command_t *command = commands;
    while (command->name && !command_get_subcommand(command, word))
        command++;
    return command->name != nullptr;
}

const command_t *command_find(char *const *words, size_t count, size_t *name_word_count)
{
    const command_t *found = nullptr;
    for (const command_t *command = commands; count > 0 && command->name; command++) {
        if (count > 1 && g_strcmp0(command_get_subcommand(command, words[0]), words[1]) == 0) {
            *name_word_count = 2;
            return command;
        }
        if (strcmp(command->name, words[0]) == 0) {
            *name_word_count = 1;
            found = command;
        }
    }
    return found;
}
