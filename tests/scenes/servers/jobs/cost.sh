# No scene: times three loads of a fixed size, alone and while the whole machine is recorded.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
redis
postgres_on fast
web 2 /tmp/access.log

# measure NAME COMMAND...
measure() {
  load=$1
  shift
  for _ in 1 2 3; do
    /busybox/time -f "timed $load alone %e" -o timed "$@" >/dev/null 2>&1
    cat timed
    record -- /busybox/time -f "timed $load recorded %e" -o timed "$@" >/dev/null 2>&1
    cat timed
  done
}

measure redis-benchmark redis-benchmark -q -c 4 -n 6000 -t set
measure pgbench pgbench -n -M prepared -f update.sql -c 2 -t 250
measure ab ab -q -k -c 2 -n 3000 http://127.0.0.1:8080/
