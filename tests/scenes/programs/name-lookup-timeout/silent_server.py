"""A name server that takes questions and answers none."""

import os
import socket
from pathlib import Path

server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 28453))
Path("ready").touch()
while True:
    question, client = server.recvfrom(512)
    if "FIXED" in os.environ:
        # The question again, with the flags of an answer that says "no such name".
        server.sendto(question[:2] + b"\x81\x83" + question[4:], client)
