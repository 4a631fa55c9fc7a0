# The file system of nginx's log is frozen before the recording, and still frozen after it.
# shellcheck shell=sh source=/dev/null
. ./lib.sh
web 1 /fast/access.log
visitor / 60
[ -n "$FIXED" ] || fsfreeze -f /fast
sleep 1
record_for 3
recorded
head -5 "/proc/$(xargs <"/proc/$NGINX/task/$NGINX/children")/stack"
[ -n "$FIXED" ] || fsfreeze -u /fast
visited
