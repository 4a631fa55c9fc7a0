# Postgres commits on a disk that takes 25 writes a second, throughout.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
postgres_on "$(either slow fast)" -c track_wal_io_timing=on
bench update.sql 10 -R 50
record_for 4
recorded
latencies
psql -At -c "select 'wal syncs, ms in them', wal_sync, wal_sync_time from pg_stat_wal"
