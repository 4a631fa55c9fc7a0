# What the scenes share. They run only in the guest of benches/scenes/guest. What a scene prints is its evidence.
# shellcheck shell=sh
[ "$(hostname)" = guest ] || exit 1
export PGHOST=/tmp PGUSER=postgres G=/sys/fs/cgroup
export ACTIVITY="select pid, state, wait_event_type, wait_event, pg_blocking_pids(pid), left(query, 40) from pg_stat_activity where backend_type = 'client backend';"
STARTED=

# The static one: under emulation a dynamic program takes a CPU for 100 ms just to start.
sleep() { /busybox/sleep "$@"; }

# either FAULTY FIXED: prints the first word, or the second if the scene is played with its fix.
either() { if [ -n "$FIXED" ]; then echo "$2"; else echo "$1"; fi; }

# start COMMAND...: a background process that ends with the scene. Its pid is $!.
start() {
  "$@" &
  STARTED="$! $STARTED"
}

finish() {
  for pid in $STARTED; do
    kill "$pid" 2>/dev/null
    wait "$pid" 2>/dev/null
  done
  [ ! -f "$SCENE.data" ] || mv "$SCENE.data" /out/
  sync
}
trap finish EXIT

record() { runlane record -a --no-view --force -o "$SCENE.data" "$@"; }

# record_for SECONDS: records the machine in the background, and returns once that has begun. `recorded` awaits its end.
record_for() {
  rm -f recording
  mkfifo recording
  record -- sh -c "echo >recording; exec /busybox/sleep $1" >"$SCENE.recorder" 2>&1 &
  RECORDER=$!
  read -r _ <recording
}

recorded() {
  wait "$RECORDER"
  grep '^runlane:' "$SCENE.recorder"
}

# group NAME PID: puts a process into a cgroup.
group() {
  mkdir -p "$G/$1"
  echo "$2" >"$G/$1/cgroup.procs"
}

# Sums up a client's latencies, which come in milliseconds on standard input. The benchmark reads this line.
sum_up() {
  sort -n | awk '{ all[NR] = $1; sum += $1 }
    END { printf "client: %d requests, mean %.2f ms, median %.1f, max %.1f\n", NR, sum / NR, all[int((NR + 1) / 2)], all[NR] }'
}

# postgres_on DISK [FLAGS...]
postgres_on() {
  disk=$1
  shift
  start setpriv --reuid postgres --regid postgres --clear-groups postgres -D "/$disk/pg" -k /tmp -c listen_addresses= \
    -c shared_buffers=32MB -c jit=off -c autovacuum=off -c log_lock_waits=on "$@"
  until pg_isready -q; do sleep 0.5; done
  printf '%s\n' '\set id random(1, 5000)' 'update accounts set balance = balance + 1 where id = :id;' >update.sql
  printf '%s\n' '\set id random(1, 5)' 'update accounts set balance = balance + 1 where id = :id;' >hot.sql
  pgbench -n -f update.sql -t 5 >/dev/null 2>&1
}

# bench SCRIPT SECONDS [FLAGS...]: three clients, with 30 transactions a second. `latencies` sums them up.
bench() {
  script=$1 seconds=$2
  shift 2
  rm -f pgbench_log.*
  start pgbench -n -M prepared -f "$script" -c 3 -R 30 -T "$seconds" -l "$@" >pgbench.out 2>&1
  BENCH=$!
  sleep 2
}

latencies() {
  wait "$BENCH"
  cat pgbench_log.* | awk '{ print ($3 - $7) / 1000 }' | sum_up
}

# A psql that is fed through descriptor 3.
session() {
  rm -f session
  mkfifo session
  psql -qAt <session &
  STARTED="$! $STARTED"
  exec 3>session
  echo "select 'holder backend pid', pg_backend_pid();" >&3
  sleep 1
}

# redis [FLAGS...]
redis() {
  start redis-server --bind 127.0.0.1 --save '' --dir /fast --dbfilename "$SCENE.rdb" --loglevel warning \
    --enable-debug-command yes --latency-monitor-threshold 20 "$@" >/dev/null
  export REDIS=$!
  until redis-cli ping >/dev/null 2>&1; do sleep 0.3; done
  echo "redis-server pid $REDIS"
}

# pinger SECONDS: redis-cli sends a PING every 10 ms.
pinger() {
  start redis-cli --latency --raw -i "$1" >pinger.out
  PINGER=$!
  sleep 1
}

pinged() {
  wait "$PINGER"
  awk '{ printf "client: %d requests, mean %.2f ms, max %.1f\n", $4, $3, $2 }' pinger.out
}

# web WORKERS LOG: nginx on 8080. /app/ goes to a Python on 8081, which sleeps for as many ms as the file `delay` says.
web() {
  rm -f "$2"
  echo 0 >delay
  cat >upstream.py <<'PY'
import http.server, socketserver, time
class App(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        delay = int(open("delay").read() or 0)
        if delay: time.sleep(delay / 1000)
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
    def log_message(self, *a): pass
socketserver.ThreadingTCPServer.allow_reuse_address = socketserver.ThreadingTCPServer.daemon_threads = True
socketserver.ThreadingTCPServer(("127.0.0.1", 8081), App).serve_forever()
PY
  cat >nginx.conf <<CONF
daemon off; user nobody nogroup; worker_processes $1; pid /tmp/nginx.pid; error_log stderr; events {}
http { log_format t '\$request_time \$upstream_response_time'; access_log $2 t;
  upstream app { server 127.0.0.1:8081; keepalive 4; }
  server { listen 127.0.0.1:8080; location / { return 200 ok; }
    location /app/ { proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection ""; } } }
CONF
  start python3 upstream.py
  until curl -sf 127.0.0.1:8081 >/dev/null; do sleep 0.5; done
  start nginx -c /tmp/nginx.conf
  export NGINX=$!
  until curl -sf 127.0.0.1:8080/app/ >/dev/null; do sleep 0.5; done
}

# visitor PATH COUNT: one curl, with at most 20 requests a second.
visitor() {
  start curl -s --rate 20/s -o /dev/null -w '%{time_total}\n' "127.0.0.1:8080$1?[1-$2]" >curl.out
  VISITOR=$!
  sleep 1.5
}

visited() {
  wait "$VISITOR"
  awk '{ print $1 * 1000 }' curl.out | sum_up
}
