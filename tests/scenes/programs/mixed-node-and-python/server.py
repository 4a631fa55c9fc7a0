import difflib
import http.server
import os
import pathlib

TEXT = "".join(chr(97 + number * number % 23) for number in range(100 if os.environ.get("FIXED") else 4500))


def score_document() -> float:
    return difflib.SequenceMatcher(None, TEXT, TEXT[::-1], autojunk=False).ratio()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        score = score_document()
        self.send_response(200, str(score))
        self.end_headers()


server = http.server.HTTPServer(("127.0.0.1", 28473), Handler)
pathlib.Path("ready").touch()
server.serve_forever()
