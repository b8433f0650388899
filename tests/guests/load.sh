#!/bin/bash
# In a guest: start the packaged server, five idle listeners, and one client that notifies slowly enough for each of
# them to be asleep again in time.
set -euo pipefail
bin=(/usr/lib/postgresql/*/bin)
export PGHOST=/tmp PGUSER=postgres
as_postgres=(setpriv --reuid=postgres --regid=postgres --clear-groups)

mkdir /sys/fs/cgroup/postgresql
echo '+cpu +memory' >/sys/fs/cgroup/cgroup.subtree_control
echo '400000 100000' >/sys/fs/cgroup/postgresql/cpu.max # These limits are read, and never reached.
echo 8G >/sys/fs/cgroup/postgresql/memory.max
cd /tmp
"${as_postgres[@]}" "${bin[0]}/initdb" --no-sync --auth=trust data
(
    echo 0 >/sys/fs/cgroup/postgresql/cgroup.procs
    exec "${as_postgres[@]}" "${bin[0]}/pg_ctl" -D data -l data/log -o "-k /tmp -h ''" start
)
listen='import psycopg, threading
for session in [psycopg.connect(autocommit=True) for _ in range(5)]:
    session.execute("LISTEN quiet; LISTEN jobs; SELECT 1")
    threading.Thread(target=all, args=[session.notifies()]).start()
print(flush=True)'
read -r < <(exec python3 -c "$listen")
"${bin[0]}/pgbench" -n -f notify.sql -T 100000 &>/dev/null &
echo $! >pgbench.pid
