import socketserver
import struct
from pathlib import Path


class Handler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        while header := self.rfile.read(4):
            (length,) = struct.unpack("!I", header)
            self.rfile.read(length)
            self.wfile.write(b"ok\n")


socketserver.TCPServer.allow_reuse_address = True
with socketserver.TCPServer(("127.0.0.1", 28501), Handler) as server:
    Path("ready").touch()
    server.serve_forever()
