# shellcheck shell=bash
# 100 clients insert a row and notify in one transaction: the commit lock is held across the WAL flush.
psql -q -c 'CREATE TABLE test (value integer)'
listeners 1 --channel benchmark_channel
measure pgbench -n -c 100 -j 8 -f "$SQL/insert_notify.sql"
