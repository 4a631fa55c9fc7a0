# A service's table has been swapped out to a slow disk while nobody needed it. Then a request reads all of it.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
. /jobs/service.sh
dd if=/dev/zero of=/narrow/swap bs=1M count=36 2>/dev/null
mkswap /narrow/swap >/dev/null
swapon /narrow/swap
serve prices <<'PY'
import os
table = bytearray(b"x" * (20 << 20))
def sum_prices():
    return sum(table[offset] for offset in range(0, len(table), 4096))
def answer(path):
    if os.path.exists("report"):
        os.unlink("report")
        return b"%d" % sum_prices()
    return b"ok"
PY
# The first pass starts the writing, and the second frees what has been written.
for _ in 1 2; do
  [ -n "$FIXED" ] && break
  echo 40M >"$G/prices.service/memory.reclaim"
  sleep 5
done
curl -s "127.0.0.1:8090/?[1-5]" >/dev/null
customer 90
record_for 5
sleep 1
: >report
recorded
visited
grep pswp /proc/vmstat
swapoff /narrow/swap
rm /narrow/swap
