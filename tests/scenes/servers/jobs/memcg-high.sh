# Redis grows past its cgroup's memory.high, with no swap. The kernel puts it to sleep as a penalty.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
redis
group cache.service "$REDIS"
either 8M max >"$G/cache.service/memory.high"
pinger 10
record_for 4
sleep 1
redis-cli setrange big 9000000 x &
sleep 2
echo max >"$G/cache.service/memory.high"
wait $!
recorded
pinged
xargs <"$G/cache.service/memory.events"
