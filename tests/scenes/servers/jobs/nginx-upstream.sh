# The upstream behind nginx takes 500 ms a request for 2 s, asleep as if it waited for a remote service.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
web 2 /tmp/access.log
visitor /app/ 150
record_for 4
sleep 1
either 500 0 >delay
sleep 2
echo 0 >delay
recorded
visited
