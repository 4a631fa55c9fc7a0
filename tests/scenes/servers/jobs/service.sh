# A small service and its client, for the scenes beside this file. It is no scene itself.
# shellcheck shell=sh source=/dev/null

# serve NAME: runs the Python code on standard input as NAME.py, in the cgroup NAME.service. That code defines
# answer(path), which returns the body of a reply. One thread answers all requests, on port 8090. $SERVICE is its pid.
serve() {
  cat >"$1.py"
  cat >>"$1.py" <<'PY'

import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = answer(self.path.split("?")[0])
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body))
        self.wfile.write(body)
    def log_message(self, *arguments): pass
http.server.HTTPServer(("127.0.0.1", 8090), Handler).serve_forever()
PY
  mkdir -p "$G/$1.service"
  start sh -c "echo \$\$ >$G/$1.service/cgroup.procs; exec python3 $1.py"
  SERVICE=$!
  until curl -sf 127.0.0.1:8090/ >/dev/null; do sleep 0.5; done
  echo "service pid $SERVICE"
}

# customer COUNT: one curl that asks at most 15 times a second. `visited` prints its latencies.
customer() {
  start curl -s --rate 15/s -o /dev/null -w '%{time_total}\n' "127.0.0.1:8090/?[1-$1]" >curl.out
  export VISITOR=$!
  sleep 1.5
}
