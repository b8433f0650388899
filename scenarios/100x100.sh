# shellcheck shell=bash
# 100 notifiers, 100 listeners, one channel: contention and fan-out at once.
listeners 100 --channel channel_1
measure pgbench -n -c 100 -j 100 -f "$SQL/notify_channel_1.sql"
