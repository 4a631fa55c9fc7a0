# SQLite commits each row by itself, in a container with its own pid and mount namespaces. Its /data is on the slow disk.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
CONTAINER=$G/docker-3f9a0c1d22b4e57788a1f0c3d2b6e4957c1a8b3d5e7f9021436587a9cbedf012.scope
mkdir -p /slow/volume /data "$CONTAINER"
{
  echo 'create table if not exists orders(id);'
  either '' 'begin;'
  seq 60 | sed 's/.*/insert into orders values (&);/'
  either '' 'commit;'
} >orders.sql
start sh -c "echo \$\$ >$CONTAINER/cgroup.procs
  exec unshare -p -f -m --mount-proc sh -c 'mount --bind /slow/volume /data; exec sqlite3 /data/orders.db <orders.sql'"
sleep 2
record_for 4
recorded
grep NSpid "/proc/$(pidof sqlite3)/status"
echo 1 >"$CONTAINER/cgroup.kill"
