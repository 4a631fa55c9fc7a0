# A backup appends to a service's log. Its cgroup's io.max holds that write up, and the file's lock with it.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
. /jobs/service.sh
serve ledger <<'PY'
log = open("/fast/ledger.log", "ab", buffering=0)
def answer(path):
    log.write(bytes(4096))
    return b"ok"
PY
customer 90
record_for 5
sleep 1
mkdir -p "$G/backup.service"
echo "$(cat /sys/block/vda/dev) wbps=$(either 200000 max)" >"$G/backup.service/io.max"
sh -c "echo \$\$ >$G/backup.service/cgroup.procs
  exec dd if=/dev/zero of=/fast/ledger.log bs=1M count=1 oflag=direct,append conv=notrunc"
recorded
visited
rm /fast/ledger.log
