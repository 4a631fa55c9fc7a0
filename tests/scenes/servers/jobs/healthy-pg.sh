# Healthy: Postgres on a fast disk, with 15 updates a second.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
postgres_on fast
bench update.sql 12 -R 15
record_for 4
recorded
latencies
