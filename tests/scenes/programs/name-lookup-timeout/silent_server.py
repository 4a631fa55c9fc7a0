"""A name server that takes questions and answers none."""

import socket
from pathlib import Path

server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 28453))
Path("ready").touch()
while True:
    server.recv(512)
