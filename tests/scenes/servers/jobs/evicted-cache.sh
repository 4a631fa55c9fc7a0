# SQLite scans a 27 MB table again and again, in a cgroup whose memory.max leaves no room to cache it.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
mkdir -p "$G/search.service"
either 16M 128M >"$G/search.service/memory.max"
echo 3 >/proc/sys/vm/drop_caches
seq 20 | sed 's/.*/select count(*) from t where length(v) = &;/' >scans.sql
start sh -c "echo \$\$ >$G/search.service/cgroup.procs; exec sqlite3 /narrow/big.db <scans.sql >/dev/null"
sleep 5
record_for 4
recorded
grep refault "$G/search.service/memory.stat"
