# shellcheck shell=bash
# One notifier, 100 listeners, one channel: a signal for every listener.
listeners 100 --channel channel_1
measure pgbench -n -c 1 -j 1 -f "$SQL/notify_channel_1.sql"
