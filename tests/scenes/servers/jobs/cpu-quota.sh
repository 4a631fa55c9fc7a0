# Redis runs in a cgroup that may use 10 ms in every 100, under redis-benchmark.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
redis
redis-cli eval "for i = 1, 600 do redis.call('rpush', 'l', i) end" 0
group redis.service "$REDIS"
either '10000 100000' max >"$G/redis.service/cpu.max"
pinger 9
start redis-benchmark -q -c 1 -n 1000000 sort l limit 0 1 >/dev/null
sleep 1
record_for 4
recorded
pinged
xargs <"$G/redis.service/cpu.stat"
echo max >"$G/redis.service/cpu.max"
