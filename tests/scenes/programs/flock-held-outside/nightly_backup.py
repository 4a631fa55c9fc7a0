import fcntl
import os
import time

lock = open("state.lock", "w")
if not os.environ.get("FIXED"):
    fcntl.flock(lock, fcntl.LOCK_EX)
open("ready", "w").close()
for _ in range(3000):  # holds the lock for 2 s from the job's start
    if os.path.exists("started"):
        break
    time.sleep(0.01)
time.sleep(2)
