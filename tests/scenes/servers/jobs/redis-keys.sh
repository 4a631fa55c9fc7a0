# One client runs KEYS over 200,000 keys, three times. Another's PINGs wait behind it.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
redis
redis-cli debug populate 200000
redis-cli slowlog reset
pinger 10
record_for 4
sleep 0.7
if [ -n "$FIXED" ]; then
  redis-cli -r 3 -i 0.5 scan 0 match '*nomatch*' count 100 >/dev/null
else
  redis-cli -r 3 -i 0.5 keys '*nomatch*' >/dev/null
fi
recorded
pinged
redis-cli slowlog get | xargs
