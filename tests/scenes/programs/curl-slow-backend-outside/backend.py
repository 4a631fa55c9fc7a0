import http.server
import sys
import time

port, delay = int(sys.argv[1]), float(sys.argv[2])


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(delay if self.path.startswith(("/page", "/report")) else 0.002)
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *a):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 64
    timeout = 0.5


server = Server(("127.0.0.1", port), Handler)
open("ready", "w").close()
end = time.monotonic() + 30
for _ in range(1000):
    if time.monotonic() > end:
        break
    server.handle_request()
