# shellcheck shell=bash
# One notifier, one listener, one channel: the least that a NOTIFY can cost.
listeners 1 --channel channel_1
measure pgbench -n -c 1 -j 1 -f "$SQL/notify_channel_1.sql"
