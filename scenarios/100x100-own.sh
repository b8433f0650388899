# shellcheck shell=bash
# 100 notifiers, 100 listeners, a channel for each pair: 99 listeners in 100 have nothing to deliver.

# {n} and pgbench's :client_id both count from 0.
listeners 100 --channel 'channel_{n}'
measure pgbench -n -c 100 -j 100 -f "$SQL/notify_channel_client_id.sql"
