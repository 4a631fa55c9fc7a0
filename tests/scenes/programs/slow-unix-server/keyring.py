import os
import socket
import time
from pathlib import Path

server = socket.socket(socket.AF_UNIX)
server.bind("keyring.sock")
server.listen()
Path("ready").touch()
client, _ = server.accept()
while client.recv(100):
    time.sleep(0 if "FIXED" in os.environ else 0.3)
    client.send(b"signed\n")
