# shellcheck shell=bash
# 16 notifiers, 4 listeners: latency from commit to receipt, and whether notifications arrive in commit order.
clients=$(param clients 16)

listeners 4 --channel channel_1 --check-order
measure pgbench -n -c "$clients" -j "$clients" -f "$SQL/notify_xid.sql"
