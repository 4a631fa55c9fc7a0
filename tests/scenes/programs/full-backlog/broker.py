"""Listens, and fills its own queue of connections, so that the kernel ignores any more."""

import os
import socket
import time
from pathlib import Path

server = socket.create_server(("127.0.0.1", 28461), backlog=16 if "FIXED" in os.environ else 0)
queued = socket.create_connection(("127.0.0.1", 28461))
Path("ready").touch()
time.sleep(60)
