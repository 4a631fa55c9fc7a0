import fcntl
import os
import time
from pathlib import Path

with open("ledger.dat", "w") as ledger:
    fcntl.lockf(ledger, fcntl.LOCK_EX, 128 if "FIXED" in os.environ else 4096)
    Path("ready").touch()
    while not Path("started").exists():
        time.sleep(0.01)
    time.sleep(1.2)
