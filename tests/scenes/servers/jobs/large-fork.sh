# A service with a large heap forks, three times, for a child that does nothing.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
. /jobs/service.sh
serve reports <<'PY'
import mmap, os, signal
heap = mmap.mmap(-1, 1500 << 20, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
def start_export():
    if os.environ["FIXED"]:
        os.posix_spawn("/busybox/true", ["true"], {})
    elif os.fork() == 0:
        os._exit(0)
def answer(path):
    if os.path.exists("export"):
        os.unlink("export")
        start_export()
    return b"ok"
PY
customer 100
record_for 5
for _ in 1 2 3; do
  sleep 1.2
  : >"export"
done
recorded
visited
