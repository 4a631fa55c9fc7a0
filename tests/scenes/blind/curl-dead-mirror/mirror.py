from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

with HTTPServer(("127.0.0.1", 28505), partial(SimpleHTTPRequestHandler, directory="mirror")) as server:
    Path("ready").touch()
    server.serve_forever()
