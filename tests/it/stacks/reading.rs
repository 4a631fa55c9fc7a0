//! Each format's stacks, and what they weigh.

use serde_json::json;

use super::{SYMBOLS, names};
use crate::harness::File;
use crate::support::kernel::Kernel;
use crate::support::perf::words;
use crate::support::profile::{DEFERRED, Event, KERNEL, USER};
use crate::support::samples::utf16;
use crate::support::script::{EPOCH, Leaves, Script, Step, US};
use crate::support::stacks::*;

#[test]
fn perf_data_and_its_text_weigh_the_story_in_each_way() {
    for bytes in
        [perf_data(), PERF_SCRIPT.replace("\t            1210 scan+0x4 (inlined)\n", "").into_bytes()]
    {
        let file = File::new(bytes).with_symbols();
        let weigh = |of: &str| file.folded(&format!("trace {SYMBOLS} --tid 100 {of}"));
        assert_eq!(weigh(""), ["main;handle;parse 20000", "main;handle 10000"]);
        assert_eq!(weigh("--of off-cpu")[0], "main;handle;lookup;do_futex;futex_wait 310000");
        assert_eq!(weigh("--of wakers"), ["main;flush;do_futex;futex_wake 310000"]);
        assert_eq!(weigh("--of wall")[..3], [&weigh("--of off-cpu")[..1], &weigh("")].concat());
        // Time zero is at 5 µs.
        assert_eq!(
            weigh("--of wall --from 20us --to 195us"),
            ["main;handle;lookup;do_futex;futex_wait 100000", "main;handle;parse 10000"]
        );
    }
}

#[test]
fn json_keeps_the_schedulers_frames_and_drops_the_tracers() {
    let file = File::new(perf_data()).with_symbols();
    let wait = &file.rows(&format!("stacks trace {SYMBOLS} --of off-cpu --filter server --top 1"))[0];
    assert_eq!(names(&wait["frames"]), ["__schedule", "futex_wait", "do_futex", "lookup", "handle", "main"]);
    assert_eq!(
        wait["frames"][3],
        json!({"function": "lookup", "module": "server", "offset": 0x1310, "file": null, "line": null})
    );
    assert_eq!([&wait["total_ns"], &wait["max_ns"]], [310_000, 310_000]);
    assert_eq!(wait["wait_kind"], "lock or condition");

    let functions = file.rows(&format!("stacks trace {SYMBOLS} --by function"));
    let figures: Vec<_> = functions
        .iter()
        .map(|row| json!([row["function"], row["self_count"], row["self_ns"], row["total_ns"]]))
        .collect();
    assert_eq!(
        figures,
        [
            json!(["parse", 2, 20_000, 20_000]),
            json!(["handle", 1, 10_000, 30_000]),
            json!(["main", 0, 0, 30_000])
        ]
    );
    let modules = file.rows("stacks trace --of off-cpu --tid 100 --by module");
    assert_eq!([&modules[0]["module"], &modules[1]["module"]], ["[kernel.kallsyms]", "server"]);
    assert_eq!([&modules[1]["self_ns"], &modules[1]["total_ns"]], [0, 310_000]);
}

#[test]
fn why_and_delays_give_both_stacks() {
    let file = File::new(perf_data()).with_symbols();
    let told = file.ok(&format!("why trace --tid 100 {SYMBOLS}"), &[]);
    assert!(told.contains("server waited in lookup, and was woken by flusher from flush."), "{told}");
    let rows = [
        file.json(&format!("why trace --tid 100 {SYMBOLS}"))["chain"][0].clone(),
        file.rows(&format!("delays trace --waits {SYMBOLS}"))[0].clone(),
    ];
    for row in rows {
        assert_eq!(row["function"], "lookup");
        assert_eq!(names(&row["stack"])[3..], ["lookup", "handle", "main"]);
        assert_eq!(names(&row["waker_stack"]), ["try_to_wake_up", "futex_wake", "do_futex", "flush", "main"]);
    }
    assert_eq!(File::demo().rows("delays trace")[0]["stack"], json!(null));
}

#[test]
fn ftrace_stacks_belong_to_the_last_event_in_their_context() {
    let narrow = Kernel { big_endian: true, long: 4, ..Kernel::default() };
    let crlf = TRACEFS.replace('\n', "\r\n");
    for bytes in [trace_dat(Kernel::default()), trace_dat(narrow), TRACEFS.into(), utf16(crlf.as_bytes())] {
        let file = File::new(bytes);
        assert_eq!(file.folded("trace --tid 100")[0], "do_futex;futex_wait 310000");
        assert_eq!(file.folded("trace --tid 100 --of wakers"), ["do_futex;futex_wake 310000"]);
        assert!(
            file.notes("stacks trace --of cpu")
                .contains("has no CPU samples. Record them with `runlane record` or `perf record -g`")
        );
    }
}

#[test]
fn text_has_inlined_frames_and_blocked_reasons() {
    assert!(File::new(PERF_SCRIPT).folded("trace").contains(&"main;handle;parse;scan 10000".to_owned()));
    let events: Vec<&str> =
        TRACEFS.lines().filter(|line| line.contains("sched_") && line.contains('[')).collect();
    let reason = " flusher-101 [001] d..1. 5.000400: sched_blocked_reason: pid=100 iowait=1 caller=io_schedule+0x18/0x24";
    let file = File::new([&events[..4], &[reason], &events[4..]].concat().join("\n"));
    let wait = &file.rows("delays trace --waits")[0];
    assert_eq!([&wait["function"], &wait["wait_kind"]], ["io_schedule", "disk"]);
}

#[test]
fn perfetto_samples_are_put_on_the_boot_clock() {
    let file = File::new(perfetto_trace(true));
    assert_eq!(file.folded("trace"), ["main;handle;parse 20000", "main;handle 10000"]);
    assert_eq!(
        file.folded("trace --from @5.00003 --to @5.00045"),
        ["main;handle;parse 10000", "main;handle 10000"]
    );
    assert_eq!(file.folded("trace --of off-cpu --tid 100")[0], "futex_wait 310000");
}

#[test]
fn etl_halves_keys_and_methods_are_joined() {
    let file = File::new(etl_file(ETL_PLACES, Identity::default()));
    let samples = [
        "app.exe+0x1010;app.exe+0x1110;app.exe+0x1210 1000000",
        "app.exe+0x1010;app.exe+0x1110 1000000",
        "Shop.Cart.Total 1000000",
    ];
    assert_eq!(file.folded("trace"), samples);
    let wait = "app.exe+0x1010;app.exe+0x1110;app.exe+0x1310;ntoskrnl.exe+0x20;ntoskrnl.exe+0x10 310000";
    assert_eq!(file.folded("trace --of off-cpu --tid 100")[0], wait);
    assert_eq!(file.folded("trace --of wakers"), ["app.exe+0x1010;app.exe+0x1410;ntoskrnl.exe+0x30 310000"]);
}

#[test]
fn a_file_with_only_samples_has_threads_and_a_length() {
    let text: Vec<&str> = PERF_SCRIPT.split("\n\n").filter(|block| block.contains("cpu-clock")).collect();
    for bytes in [sampled(mapped()).bytes(false), perfetto_trace(false), text.join("\n\n").into_bytes()] {
        let file = File::new(bytes).with_symbols();
        let info = file.json("info trace");
        assert_eq!([&info["threads"], &info["end_ns"], &info["stacks"]["samples"]], [1, 430_000, 3]);
        assert_eq!(file.rows("threads trace")[0]["running_ns"], json!(null));
        assert_eq!(file.folded(&format!("trace {SYMBOLS} --tid 100 --from 100us")), ["main;handle 10000"]);
    }
    let flat =
        File::new("  my app  7 12.000001:     250000 cpu-clock:uH:      55d0c0de1234 work+0x14 (/bin/app)\n");
    assert_eq!(flat.folded("trace --filter app"), ["work 250000"]);
}

#[test]
fn a_deferred_user_chain_serves_every_sample_with_its_cookie() {
    let in_kernel = |cookie: u64| [KERNEL, KERNEL_WAIT[2], KERNEL_WAIT[3], DEFERRED, cookie];
    let profile = mapped().sample(10, SERVER, &in_kernel(5)).sample(20, SERVER, &in_kernel(5)).deferred(
        25,
        (100, 101),
        5,
        &[FLUSH],
    );
    let file = File::new(
        profile.deferred(30, SERVER, 5, &[LOOKUP, MAIN]).sample(40, SERVER, &in_kernel(6)).bytes(false),
    )
    .with_symbols();
    assert_eq!(
        file.folded(&format!("trace {SYMBOLS}")),
        ["main;lookup;do_futex;futex_wait 20000", "do_futex;futex_wait 10000"]
    );
}

#[test]
fn off_cpu_totals_count_for_the_whole_trace_and_stay_out_of_its_span() {
    let long_wait = words(&[100 << 32 | 100, 50 * US, 3, USER, FLUSH, MAIN, 0]);
    let profile =
        sampled(mapped()).raw_sample(Event::OffCpu, (EPOCH + 300 * US, 0), (7, 7), 1, &[], &long_wait);
    let profile = profile.raw_sample(
        Event::OffCpu,
        (0xFFFF_FFFF_0000_0000, 0),
        SERVER,
        90 * US,
        &[USER, LOOKUP, MAIN],
        &[],
    );
    let file = File::new(profile.bytes(false)).with_symbols();
    assert_eq!(file.json("info trace")["end_ns"], 430_000);
    assert_eq!(
        file.folded(&format!("trace {SYMBOLS} --of off-cpu")),
        ["main;lookup 90000", "main;flush 50000"]
    );
    assert_eq!(file.folded(&format!("trace {SYMBOLS} --of off-cpu --from 260us")), ["main;flush 20000"]);
}

#[test]
fn an_address_means_what_its_process_had_mapped_at_that_time() {
    let other = [BASE + 0x1000, 0x1000, 0x5000];
    let profile = mapped().fork(10, 100, 200).sample(20, (200, 200), &[USER, PARSE]).map(
        30,
        100,
        other,
        "/lib/plugin.so",
        None,
    );
    let profile =
        profile.sample(40, SERVER, &[USER, PARSE]).sample(50, (200, 200), &[USER, PARSE]).exec(60, 200, "ls");
    let file = File::new(
        profile
            .sample(65, (200, 200), &[KERNEL, TEXT + 0x710, USER, MAIN])
            .sample(70, (200, 200), &[USER, PARSE])
            .bytes(false),
    )
    .with_symbols();
    assert_eq!(
        file.folded(&format!("trace {SYMBOLS}")),
        ["parse 20000", "plugin.so+0x5210 10000", "main;spare 10000", "0x555500001210 10000"]
    );
}

#[test]
fn samples_of_another_event_and_of_idle_cpus_are_not_added_in() {
    let faults =
        sampled(mapped()).raw_sample(Event::PageFaults, (EPOCH + 40 * US, 0), SERVER, 5, &[USER, FLUSH], &[]);
    let file = File::new(faults.sample(60, (0, 0), &[KERNEL, TEXT + 0x710]).bytes(false)).with_symbols();
    assert_eq!(file.folded(&format!("trace {SYMBOLS}")), ["main;handle;parse 20000", "main;handle 10000"]);
    assert_eq!(file.folded(&format!("trace {SYMBOLS} --tid 0")), ["spare 10000"]);
    let misses = File::new("app 7 1.000001: 300 cache-misses:u: 1234 work (/bin/app)\n");
    let row = &misses.rows("stacks trace")[0];
    assert_eq!(json!([row["total_ns"], row["total_events"]]), json!([null, 300]));
}

#[test]
fn samples_that_the_kernel_throttled_are_said_to_weigh_too_little() {
    let notes = |profile: crate::support::profile::Profile| {
        File::new(profile.bytes(false)).json("info trace")["stacks"]["notes"].to_string()
    };
    assert!(notes(sampled(mapped()).throttled(50, SERVER)).contains("paused its sampling (1 in all)"));
    assert!(!notes(sampled(mapped())).contains("paused"));
}

#[test]
fn a_reused_tid_shares_its_samples_by_time() {
    let script = Script::new(1).named(100, "first").run(10, 50, 0, 100, Leaves::Dead).at(
        60,
        0,
        Step::Start { by: 0, tid: 100, pid: 100 },
    );
    let mut script = script.run(70, 90, 0, 100, Leaves::Asleep);
    script.steps.retain(|(_, _, step)| matches!(step, Step::Switch { .. }));
    let profile = mapped()
        .scheduling(&script, 100, |_, _| Vec::new())
        .sample(20, SERVER, &[USER, PARSE])
        .sample(80, SERVER, &[USER, FLUSH]);
    let file = File::new(profile.bytes(true)).with_symbols();
    assert_eq!(file.json("info trace")["threads"], 2);
    assert_eq!(file.folded(&format!("trace {SYMBOLS} --tid 100")), ["parse 10000", "flush 10000"]);
}

#[test]
fn a_stack_past_the_limit_keeps_its_innermost_frames() {
    let chain: Vec<u64> = [USER, PARSE].into_iter().chain([HANDLE; 3000]).collect();
    let file = File::new(mapped().sample(10, SERVER, &chain).bytes(false));
    let frames = names(&file.rows("stacks trace")[0]["frames"]);
    assert_eq!((frames.len(), frames[0].as_str()), (1024, "server+0x1210"));
    assert_eq!(frames[1023], "[truncated]");
    assert!(file.notes("stacks trace").contains("were cut short"));
}

#[test]
fn a_chain_at_the_kernels_limit_shows_that_it_was_cut_short() {
    for (depth, root) in [(126, "server+0x1110"), (127, "[truncated]")] {
        let chain: Vec<u64> = [USER].into_iter().chain(vec![HANDLE; depth]).collect();
        let text =
            format!("app 7 1.000000: 1000 cpu-clock:\n{}", "\t1110 [unknown] (/opt/server)\n".repeat(depth));
        for bytes in [mapped().sample(10, SERVER, &chain).bytes(false), text.into_bytes()] {
            let frames = names(&File::new(bytes).rows("stacks trace")[0]["frames"]);
            assert_eq!(frames.last().unwrap(), root);
        }
    }
}
