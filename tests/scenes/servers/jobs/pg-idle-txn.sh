# A psql session updates the hot rows and stays idle in its transaction for 2 s. pgbench's backends wait for the rows.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
postgres_on fast
session
echo "$ACTIVITY" | sed 's/;$/ limit 0;/' >&3
bench hot.sql 12
record_for 4
sleep 1
echo "$(either 'begin;' '') update accounts set balance = 0 where id <= 5;" >&3
sleep 2
echo "$ACTIVITY $(either 'commit;' '')" >&3
recorded
exec 3>&-
latencies
