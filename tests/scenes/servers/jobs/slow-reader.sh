# A service with one thread sends a large file to a client that reads slowly. Its other client waits meanwhile.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
. /jobs/service.sh
serve files <<'PY'
archive = bytes(12 << 20)
def answer(path):
    return archive if path == "/archive" else b"ok"
PY
cat >sip.py <<'PY'
import os, socket, time
while not os.path.exists("sip"):
    time.sleep(0.1)
connection = socket.socket()
connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
connection.connect(("127.0.0.1", 8090))
connection.send(b"GET /archive HTTP/1.0\r\n\r\n")
for _ in range(0 if os.environ["FIXED"] else 8):
    connection.recv(1 << 16)
    time.sleep(0.25)
while connection.recv(1 << 20):
    pass
os.unlink("sip")
time.sleep(1000)
PY
start python3 sip.py
customer 90
record_for 5
sleep 1
: >sip
recorded
visited
