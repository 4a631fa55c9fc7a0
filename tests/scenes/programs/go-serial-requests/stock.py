import http.server
import pathlib
import time


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        time.sleep(0.12)
        self.send_response(200)
        self.end_headers()


server = http.server.ThreadingHTTPServer(("127.0.0.1", 28472), Handler)
pathlib.Path("ready").touch()
server.serve_forever()
