# A backup appends one large direct write to a service's log, and holds the file's lock meanwhile.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
. /jobs/service.sh
serve ledger <<'PY'
log = open("/narrow/ledger.log", "ab", buffering=0)
def answer(path):
    log.write(bytes(4096))
    return b"ok"
PY
customer 90
record_for 5
sleep 1
dd if=/dev/zero of=/narrow/ledger.log bs=32M count=1 oflag=direct,append conv=notrunc
recorded
visited
rm /narrow/ledger.log
