# One thread of a service keeps changing the protection of a large mapping. Each request maps a buffer of its own.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
. /jobs/service.sh
serve images <<'PY'
import ctypes, mmap, os, threading, time
libc = ctypes.CDLL(None)
arena = mmap.mmap(-1, 1200 << 20, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
start = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(arena)))
def guard_arena():
    libc.prctl(15, b"guard")
    while not os.path.exists("guard"):
        time.sleep(0.1)
    until = time.monotonic() + (0 if os.environ["FIXED"] else 2)
    while time.monotonic() < until:
        for protection in mmap.PROT_READ, mmap.PROT_READ | mmap.PROT_WRITE:
            libc.mprotect(start, ctypes.c_size_t(len(arena)), protection)
    os.unlink("guard")
    time.sleep(1000)
threading.Thread(target=guard_arena, daemon=True).start()
def answer(path):
    for _ in range(8):
        mmap.mmap(-1, 1 << 16).close()
    return b"ok"
PY
customer 90
record_for 5
sleep 1
: >guard
recorded
visited
