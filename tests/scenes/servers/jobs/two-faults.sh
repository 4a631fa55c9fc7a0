# Two things go wrong at once: a snapshot freezes the file system of one service's log, and Redis gets a CPU quota.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
. /jobs/service.sh
serve audit <<'PY'
log = open("/fast/audit.log", "ab", buffering=0)
def answer(path):
    log.write(b"request\n")
    return b"ok"
PY
redis
group sessions.service "$REDIS"
start redis-cli -r -1 -i 0.02 eval 'for i = 1, 20000 do end' 0 >/dev/null
customer 90
record_for 5
sleep 1
either '2000 200000' max >"$G/sessions.service/cpu.max"
[ -n "$FIXED" ] || fsfreeze -f /fast
sleep 2.5
[ -n "$FIXED" ] || fsfreeze -u /fast
cat "$G/sessions.service/cpu.stat"
echo max >"$G/sessions.service/cpu.max"
recorded
visited
