# shellcheck shell=bash
# One listener and ever more notifiers: where throughput peaks, and how it falls.
clients=$(param clients 1,2,4,8,16,32,64,128)

listeners 1 --channel channel_1
measure pgbench -n -c "$clients" -j "$clients" -f "$SQL/notify_channel_1.sql"
