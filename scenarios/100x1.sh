# shellcheck shell=bash
# 100 notifiers, one listener, one channel: contention on the commit lock.
listeners 1 --channel channel_1
measure pgbench -n -c 100 -j 100 -f "$SQL/notify_channel_1.sql"
