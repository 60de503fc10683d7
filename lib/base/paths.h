/* The default paths of an installed ntcd. */
#pragma once

#define DEFAULT_CONFIG_FILE "/etc/ntcd/ntcd.conf"
#define DEFAULT_SOCKET "/run/ntcd/ntcd.sock"
#define DEFAULT_STATE_DIRECTORY "/var/lib/ntcd"
#define DB_FILE_NAME "flows.db"
