import fcntl
import sys
import time
from pathlib import Path

first, second = sys.argv[1:]
with open(first, "w") as one, open(second, "w") as other:
    fcntl.flock(one, fcntl.LOCK_EX)
    Path(f"{first}.taken").touch()
    while not Path(f"{second}.taken").exists():
        time.sleep(0.005)
    fcntl.flock(other, fcntl.LOCK_EX)
