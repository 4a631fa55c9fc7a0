//! Stacks and names for programs as people really build and run them.

use crate::harness::File;

const AWAIT_READY: &str = "until [ -e ready ]; do sleep 0.05; done";
const RECORD: &str = "runlane record -o trace --force";

/// The percentage of CPU time in stacks that have `part`, and all the stacks.
fn share(file: &File, part: &str) -> (u64, String) {
    let (_, folded, _) = file.shell("runlane stacks trace --format folded");
    let weight = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    let total: u64 = folded.lines().map(weight).sum();
    (folded.lines().filter(|line| line.contains(part)).map(weight).sum::<u64>() * 100 / total.max(1), folded)
}

#[track_caller]
fn check(file: &File, script: &str, part: &str, min_percent: u64) {
    let (code, _, messages) = file.shell(script);
    let (percent, folded) = share(file, part);
    assert!(code == 0 && percent >= min_percent, "{script}\n{messages}\n{folded}");
}

#[test]
#[ignore = "needs perf_event_open, a C compiler and dwz"]
fn a_program_is_unwound_and_named_however_it_was_built() {
    for (flags, afterwards) in [
        ("-Wl,--build-id=none", "sleep 1"),
        ("-gsplit-dwarf", ":"),
        ("", "cp shapes twin; dwz -m $PWD/common.debug shapes twin"),
    ] {
        let script = format!("{afterwards}; {RECORD} -- shapes && rm shapes");
        check(&File::with_shapes(flags), &script, "main;outer;inner;inlined_step", 80);
    }
}

#[test]
#[ignore = "needs perf_event_open and a C compiler"]
fn stacks_pass_through_a_signal_handler_and_the_vdso_or_show_that_they_were_cut() {
    let file = File::with_shapes("-fno-omit-frame-pointer");
    check(&file, &format!("{RECORD} -- shapes signal"), "main;raise_signal;", 80);
    assert!(share(&file, "handler;outer;inner").0 >= 80);
    check(&file, &format!("{RECORD} -- shapes clock"), "read_clock;__vdso_time", 10);
    check(&file, &format!("{RECORD} -- shapes deep"), "[truncated];descend", 80);
}

#[test]
#[ignore = "needs perf_event_open and a C compiler"]
fn a_running_server_is_recorded_with_its_workers_though_its_binary_is_gone() {
    let file = File::with_shapes("");
    let script = format!(
        "setsid shapes server >&- 2>&- & {AWAIT_READY}; rm shapes; {RECORD} -p $! --for 500ms; code=$?; kill -- -$!; exit $code"
    );
    check(&file, &script, "main;outer;inner", 80);
    assert_eq!(file.rows("threads trace").len(), 2);
}

#[test]
#[ignore = "needs perf_event_open, a C compiler and user namespaces"]
fn a_program_in_a_container_is_named_from_its_own_files() {
    let file = File::with_shapes("");
    let container = "unshare -Urmpf --kill-child sh -c 'mkdir inside; mount -t tmpfs none inside; cp shapes inside/app; rm shapes; exec inside/app server'";
    let script = format!(
        "{container} >&- 2>&- & {AWAIT_READY}; {RECORD} -p $! --for 500ms; code=$?; kill -KILL $!; exit $code"
    );
    check(&file, &script, "main;outer;inner", 80);
}

#[test]
#[ignore = "needs perf_event_open and a C compiler"]
fn threads_that_are_born_during_the_attach_are_recorded_once() {
    let file = File::with_shapes("");
    let (code, _, messages) = file.shell(&format!(
        "shapes breed & {AWAIT_READY}; {RECORD} -p $! --for 3s; code=$?; kill $!; exit $code"
    ));
    let threads = file.rows("threads trace");
    assert_eq!((code, threads.len()), (0, 301), "{messages}");
    assert!(threads.iter().filter(|thread| thread["switches"].as_u64() > Some(5)).count() >= 300);
    assert_eq!(file.json("info trace")["problems"], serde_json::json!([]));
}

#[cfg(target_arch = "x86_64")]
#[test]
#[ignore = "needs perf_event_open and a C compiler"]
fn a_perf_map_names_frames_only_if_that_process_wrote_it_and_the_names_are_stored() {
    let file = File::with_shapes("");
    let remove_map = "rm /tmp/perf-$(cat ready).map";
    check(&file, &format!("{RECORD} -- shapes jit hot_loop && {remove_map}"), "hot_loop", 80);
    let stale = r#"sh -c 'map=/tmp/perf-$$.map; echo 20000000 10 stale >$map; touch -d yesterday $map; exec shapes jit'"#;
    check(&file, &format!("{RECORD} -- {stale} && {remove_map}"), "[jit]", 80);
    assert_eq!(share(&file, "stale").0, 0);
}

#[test]
#[ignore = "needs perf and a C compiler"]
fn a_rebuilt_binary_is_not_believed_even_after_a_mark_has_touched_the_trace() {
    let file = File::with_shapes("-Wl,--build-id=none");
    let perf = "perf record -q -N --no-bpf-event -e cpu-clock:u -o trace";
    check(&file, &format!("sleep 1; {perf} shapes"), "inner", 80);
    file.shell("sleep 1; cc -O2 -pthread -Wl,--build-id=none -Dinner=innocent shapes.c -o new; cat new >shapes; runlane mark add trace --at 1ms");
    assert_eq!([share(&file, "innocent").0, share(&file, "inner").0], [0, 0]);
}

#[test]
#[ignore = "needs perf and a C compiler"]
fn a_cut_has_call_chains_in_place_of_stack_memory() {
    let file = File::with_shapes("");
    let perf = "SECRET=hunter2x perf record -q -N --no-bpf-event -e cpu-clock:u -F 99 --user-callchains --call-graph dwarf,32768 -o whole shapes";
    check(
        &file,
        &format!("{perf} && grep -q hunter2x whole && runlane export whole --from 10ms -o trace"),
        "main;outer;inner",
        80,
    );
    assert!(memchr::memmem::find(&file.bytes(), b"hunter2x").is_none());
    let (_, script, _) = file.shell("perf script -i trace");
    assert!(
        script.matches(" main+").count() * 10 >= script.matches("cpu-clock").count() * 8
            && script.contains(" outer+"),
        "{script}"
    );
}

#[test]
#[ignore = "needs perf_event_open and Go"]
fn a_stripped_go_program_has_its_names() {
    let file = File::studio();
    let source = "package main\nvar sink int\n//go:noinline\nfunc churn() { for i := 0; i < 1e9; i++ { sink ^= i } }\nfunc main() { churn() }\n";
    std::fs::write(file.beside("app.go"), source).unwrap();
    let build = "GOCACHE=$PWD/go-cache GOPATH=$PWD/go go build -ldflags '-s -w' -o app app.go";
    check(&file, &format!("{build} && {RECORD} -- app"), "main.churn", 70);
}
