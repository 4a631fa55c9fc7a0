import os
import time
from pathlib import Path

Path("ready").touch()
with open("rows.fifo", "rb", buffering=0) as rows:
    while rows.read(65536):
        time.sleep(0 if "FIXED" in os.environ else 0.03)
