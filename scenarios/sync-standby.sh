# shellcheck shell=bash
# 100 clients insert a row and notify, and each holds the commit lock until a synchronous standby has its WAL.
standby --sync
psql -q -c 'CREATE TABLE test (value integer)'
listeners 1 --channel benchmark_channel
measure pgbench -n -c 100 -j 8 -f "$SQL/insert_notify.sql"
