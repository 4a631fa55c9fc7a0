# Python's HTTPServer listens with a backlog of 5. A burst from curl overflows it, and SYNs are sent again a second later.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
echo ok >page
start python3 -c "from http.server import *; HTTPServer.request_queue_size = $(either 5 64)
HTTPServer(('127.0.0.1', 8082), SimpleHTTPRequestHandler).serve_forever()" 2>/dev/null
until curl -sf 127.0.0.1:8082/page >/dev/null; do sleep 0.5; done
nstat -n
record_for 4
sleep 0.5
curl -s -Z --parallel-immediate -o /dev/null -w '%{time_total}\n' '127.0.0.1:8082/page?[1-12]' >curl.out 2>/dev/null
recorded
awk '/^[0-9]/ { print $1 * 1000 }' curl.out | sum_up
nstat | grep -E 'Listen|Retrans'
