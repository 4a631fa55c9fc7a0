# shellcheck shell=sh
# Measures recording, in a folder that has runlane. In the guest it takes the machine, and elsewhere only its own commands.
# Each line of `figures` is WORKLOAD RECORDER SECONDS LOST BYTES, or `flight` or `live` with its seconds, ticks and kB.
# Those leave out the kernel's buffers, which are all there from the start, but count as resident only once they have been read.
set +x
stacks=call-graph=dwarf,stack-size
events="-e cpu-clock/freq=499,$stacks=8192/"
if [ "$(hostname)" = guest ]; then
  cp /out/runlane /usr/bin/
  # The emulator can hang while the kernel patches tracepoints in and out, so an idle listener keeps them in.
  listener=/sys/kernel/tracing/instances/idle
  mkdir $listener
  echo 0 >$listener/tracing_on
  for system in sched irq irq_vectors block power; do echo 1 >$listener/events/$system/enable; done
  all=-a workloads=pipe loops=5000
  events="$events -e sched:sched_switch/$stacks=2048/ -e sched:sched_waking/$stacks=2048/ --all-cgroups
    -e sched:sched_wakeup_new,sched:sched_process_exit,irq:irq_handler_*,irq:softirq_entry,irq:softirq_exit
    -e irq_vectors:local_timer_*,block:block_rq_issue,block:block_rq_complete,power:cpu_frequency"
else
  all='' workloads='pipe build' loops=400000
  events="$events -e dummy --all-user --user-callchains --switch-events"
  for file in $(seq 24); do
    for n in $(seq 80); do echo "int f$n(int x) { int s = 0; while (x--) s += x * $n ^ s; return s; }"; done >"part$file.c"
  done
  # shellcheck disable=SC2016 # make expands these.
  echo 'all: $(patsubst %.c,%.o,$(wildcard *.c))' >Makefile
fi
set -f

for _ in $(seq 7); do
  for workload in $workloads; do
    case $workload in
      # On one CPU, since the time of a round trip between two varies tenfold with where the threads land.
      pipe) command="taskset 1 perf bench sched pipe -l $loops" ;;
      build) command='make -B -j4 CFLAGS=-O2' ;;
    esac
    for recorder in none perf runlane; do
      case $recorder in
        none) before='' ;;
        perf) before="perf record -N -o trace $all $events --sample-cpu -k monotonic --" ;;
        runlane) before="runlane record --no-view -o trace $all --" ;;
      esac
      # shellcheck disable=SC2086 # The command is split into its words.
      $before env time -f %e -o took $command >log 2>&1 || cat log >&2
      lost=$(perf script -i trace -G --show-lost-events -F tid 2>/dev/null | awk '/PERF_RECORD_LOST/ { sum += $NF } END { print sum + 0 }')
      echo "$workload $recorder $(cat took) $lost $(stat -c %s trace 2>/dev/null || echo 0)" >>figures
      rm -f trace
    done
  done
done

runlane record $all --keep 10s --until 'ready > 5s' -- sh -c 'until [ -e over ]; do sleep 1; done' 2>log &
sleep 10
for seconds in $(seq 20 10 120); do
  sleep 10
  echo "flight $seconds $(awk '{ print $14 + $15 }' /proc/$!/stat) $(awk '/RssAnon/ { print $2 }' /proc/$!/status)" >>figures
done
touch over
wait

# The live view needs a terminal, which only the guest's console is sure to be.
if [ "$all" ]; then
  stty -F /dev/ttyS0 rows 24 cols 80
  TERM=xterm runlane record -a --live --force -o /tmp/live -- sh -c 'while sleep 0.05; do :; done' </dev/ttyS0 >/dev/ttyS0 2>&1 &
  for seconds in 20 50 80 110; do
    sleep $((seconds == 20 ? 20 : 30))
    echo "live $seconds $(awk '{ print $14 + $15 }' /proc/$!/stat) $(awk '/RssAnon/ { print $2 }' /proc/$!/status)" >>figures
  done
  kill $!
fi
