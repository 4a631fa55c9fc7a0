# The network drops every packet for a second, so TCP has to send a request again.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
redis
pinger 9
record_for 5
sleep 1
[ -n "$FIXED" ] || ip link set lo down
sleep 1
ip link set lo up
recorded
pinged
