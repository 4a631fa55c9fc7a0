# Eight stress-ng workers at nice -10 run beside Redis for 2 s.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
redis
pinger 12
stress-ng -q --cpu 1 --cpu-method int64 --cpu-ops 1
record_for 4
sleep 0.5
start stress-ng -q --cpu 8 --cpu-method int64 -t 2
HOG=$!
{ echo "$HOG" && pidof stress-ng; } | xargs renice -n "$(either -10 19)" -p
wait "$HOG"
recorded
pinged
echo "redis-server ran, waited for a CPU (ns), slices: $(cat "/proc/$REDIS/schedstat")"
