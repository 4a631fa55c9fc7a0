# Redis syncs its log at every write. A neighbour's dd writes 8 MB to the same disk, which takes 4 MB/s.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
rm -rf /narrow/appendonlydir /narrow/backup
redis --dir /narrow --appendonly yes --appendfsync always
start redis-cli -r 400 -i 0.03 incr n >/dev/null
sleep 2
redis-cli latency reset >/dev/null
record_for 4
sleep 1
dd if=/dev/zero of="/$(either narrow fast)/backup" bs=1M count=8 conv=fsync 2>&1 | tail -1
recorded
redis-cli latency latest | xargs
