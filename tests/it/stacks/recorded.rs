//! Real recordings, against answers that were worked out without runlane.

use std::collections::BTreeMap;

use runlane::ui::{App, Options};
use runlane_symbols::SymbolSources;
use serde_json::Value;

use super::{names, tool};
use crate::harness::{File, check_cuts, expect, shared, shared_answers};

fn symbols() -> String {
    format!("--symbols {0} --kallsyms {0}/kallsyms", shared("causes/symbols").display())
}

fn sum(rows: &[Value], key: &str, is_counted: impl Fn(&Value) -> bool) -> u64 {
    rows.iter().filter(|row| is_counted(row)).map(|row| row[key].as_u64().unwrap()).sum()
}

#[test]
#[ignore = "needs ../shared"]
fn samples_modules_and_waits_are_as_expected() {
    for (path, expected) in
        shared_answers("expected-more.json").iter().filter(|(_, expected)| expected.get("samples").is_some())
    {
        let file = File::copy_of(&shared(path));
        assert_eq!(
            sum(&file.rows("stacks trace --by module"), "self_count", |_| true),
            expected["samples"],
            "{path}"
        );
        let trace = runlane::Trace::open(&file.path).unwrap();
        let stacks =
            runlane_model::load::stacks::read_stacks(&trace, &Default::default(), &Default::default())
                .unwrap();
        for (tid, expected) in expected["stacks"].as_object().into_iter().flatten() {
            let modules = file.rows(&format!("stacks trace --tid {tid} --by module"));
            assert_eq!(sum(&modules, "self_count", |_| true), expected["on_cpu_samples"], "{path} {tid}");
            let samples =
                stacks.series(runlane_trace::stacks::StackRole::Sample, runlane::Tid(tid.parse().unwrap()));
            assert_eq!(
                samples.map_or(0, |samples| samples.iter().filter(|sample| sample.in_interrupt).count()),
                expected["in_interrupt"]
            );
            for (module, count) in expected["leaf_modules"].as_object().unwrap() {
                let is_it = |row: &Value| {
                    row["module"].as_str().is_some_and(|name| name.eq_ignore_ascii_case(module))
                };
                assert_eq!(sum(&modules, "self_count", is_it), *count, "{path} {tid} {module}");
            }
            for wait in ["a_wait", "longest_wait"].into_iter().filter_map(|key| expected.get(key)) {
                let [at, length] = ["at_ns", "duration_ns"].map(|key| wait[key].as_u64().unwrap());
                let rows = file.rows(&format!(
                    "stacks trace --tid {tid} --of off-cpu --from {at}ns --to {}ns",
                    at + length
                ));
                assert_eq!((rows.len(), &rows[0]["total_ns"]), (1, &wait["duration_ns"]));
                assert_eq!(
                    Value::from(
                        names(&rows[0]["frames"]).join(" ").to_lowercase().split(' ').collect::<Vec<_>>()
                    ),
                    wait["frames"]
                );
            }
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_planted_functions_have_their_samples_and_their_waits() {
    let mut truths = shared_answers("causes/truth.json");
    truths.insert("lock.perf-script.txt.zst".to_owned(), truths["lock.data.zst"].clone());
    for (name, truth) in &truths {
        let file = File::copy_of(&shared("causes").join(name));
        assert_eq!(file.json("info trace")["stacks"]["samples"], truth["samples"], "{name}");
        let holder =
            if truth["holder_tid"].is_null() { &truth["culprit_tids"][0] } else { &truth["holder_tid"] };
        let questions = [
            ("victim_samples_in", &truth["victim_tid"], "cpu", "count"),
            ("victim_off_cpu_ns_in", &truth["victim_tid"], "off-cpu", "total_ns"),
            ("holder_off_cpu_ns_in", holder, "off-cpu", "total_ns"),
        ];
        for (question, tid, of, key) in
            questions.into_iter().filter(|(question, ..)| truth[question].is_object())
        {
            let flags = if name.contains(".data") { symbols() } else { String::new() };
            let rows = file.rows(&format!("stacks trace --tid {tid} --of {of} {flags}"));
            for (function, expected) in truth[question].as_object().unwrap() {
                assert_eq!(
                    sum(&rows, key, |row| names(&row["frames"]).contains(function)),
                    *expected,
                    "{name}: {question} {function}"
                );
            }
            if question == "victim_off_cpu_ns_in" {
                assert_eq!(sum(&rows, key, |_| true), truth["victim_off_cpu_ns"], "{name}");
            }
        }
    }
    let disk = File::copy_of(&shared("causes/disk.data.zst"));
    let wait = &disk
        .rows(&format!("delays trace --waits --filter server --top 50 {}", symbols()))
        .into_iter()
        .find(|row| row["wait_kind"] == "disk")
        .unwrap();
    assert_eq!(wait["function"], "write_journal");
}

/// For each stack of samples, innermost first and with `?` for a frame without a name, how many there are.
type Counts = BTreeMap<Vec<String>, u64>;

/// With a debug file at hand, perf loses the names of a library's stubs.
fn stub_or(name: &str) -> &str {
    if name.ends_with("@plt") { "@plt" } else { name }
}

fn perfs_samples(script: &str) -> Counts {
    let mut counts = Counts::new();
    // The events without a chain, which are not followed by a blank line.
    let script: String =
        script.split_inclusive('\n').filter(|line| !line.contains(":  ") || line.starts_with('\t')).collect();
    for block in script.split("\n\n").filter(|block| {
        block
            .lines()
            .next()
            .is_some_and(|line| line.contains("cpu-clock") && !line.trim_start().starts_with("0 "))
    }) {
        let frames = block.lines().skip(1).map(|line| line.trim().split_once(' ').unwrap());
        // Neither is an address: perf ends a stack that it could not unwind with the one, and the kernel with the other.
        let names =
            frames.filter(|(address, _)| !["ffffffffffffffff", "0"].contains(address)).map(|(_, name)| {
                name.split("@@").next().unwrap().split("@GLIBC").next().unwrap().replace("[unknown]", "?")
            });
        // perf looks a return address up as it stands, and the call that ends `_start` returns to this label.
        let names = names.map(|name| stub_or(&name).replace("_dl_start_user", "_start"));
        *counts.entry(names.collect()).or_default() += 1;
    }
    counts
}

/// Without inlined functions, which share the offset of the next frame.
fn our_samples(file: &File, flags: &str) -> Counts {
    let mut counts = Counts::new();
    for row in file.rows(&format!("stacks trace {flags}")) {
        let mut frames = row["frames"].as_array().unwrap().clone();
        // perf does not show that a stack was cut short.
        frames.pop_if(|frame| frame["function"] == "[truncated]");
        let is_inlined = |at: usize| {
            frames
                .get(at + 1)
                .is_some_and(|next| next["offset"] == frames[at]["offset"] && *next != frames[at])
        };
        let names = (0..frames.len()).filter(|&at| !is_inlined(at)).map(|at| {
            stub_or(frames[at]["function"].as_str().unwrap_or("?")).replace("_dl_start_user", "_start")
        });
        *counts.entry(names.collect()).or_default() += row["count"].as_u64().unwrap();
    }
    counts
}

fn surplus(these: &Counts, those: &Counts) -> Counts {
    let beyond = |(stack, &count): (&Vec<String>, &u64)| {
        (stack.clone(), count.saturating_sub(those.get(stack).copied().unwrap_or(0)))
    };
    these.iter().map(beyond).filter(|&(_, count)| count > 0).collect()
}

/// perf stops unwinding in a vDSO that is not this machine's. Once an exit or an exec has freed the stack, it gives no
/// user frame, though the registers still show the call. Returns how many samples went further than that.
fn trim_to_what_perf_unwinds(counts: &mut Counts) -> u64 {
    let mut trimmed = 0;
    for (mut stack, count) in std::mem::take(counts) {
        let kept = match &stack[..] {
            [vdso, caller, ..] if vdso == "?" && caller.ends_with("clock_gettime") => 1,
            [.., entry, call]
                if entry.starts_with("entry_SYSCALL") && (call == "_exit" || call.ends_with("execve")) =>
            {
                stack.len() - 1
            }
            _ => stack.len(),
        };
        trimmed += if kept < stack.len() { count } else { 0 };
        stack.truncate(kept);
        *counts.entry(stack).or_default() += count;
    }
    trimmed
}

#[test]
#[ignore = "needs ../shared and perf"]
fn names_and_unwinding_agree_with_perf_script() {
    let root = shared("causes/symbols");
    for name in shared_answers("causes/truth.json").keys().filter(|name| name.contains(".data")) {
        let file =
            File::new(zstd::decode_all(&std::fs::read(shared("causes").join(name)).unwrap()[..]).unwrap());
        // Debian's debug file of libc, if this machine has it, is open to both.
        tool(file.folder.path(), &format!("cp -r {} root", root.display()));
        tool(file.folder.path(), "mkdir -p root/usr/lib");
        tool(file.folder.path(), "ln -s /usr/lib/debug root/usr/lib/debug");
        let script = "perf script -f -i trace --symfs root --kallsyms root/kallsyms --no-inline --max-stack 1000 -F tid,event,ip,sym";
        let mut theirs = perfs_samples(&tool(file.folder.path(), script));
        let mut ours = our_samples(&file, &symbols());
        assert!(theirs.len() > 10, "{name}");
        if name.contains("dwarf") {
            trim_to_what_perf_unwinds(&mut theirs);
            assert_eq!(trim_to_what_perf_unwinds(&mut ours), 7);
        }
        // perf throws a whole chain away if it ends in junk that looks like a marker. We keep what comes before that.
        let thrown_away = theirs.remove(&Vec::new()).unwrap_or(0);
        let missing = surplus(&theirs, &ours);
        let others = surplus(&ours, &theirs);
        assert!(
            missing.is_empty() && others.values().sum::<u64>() == thrown_away && thrown_away <= 2,
            "{name}: perf has {missing:?} and {thrown_away} with no stack\nand we have {others:?}"
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn without_symbols_powerpoints_time_is_in_its_image_codecs() {
    let table =
        File::copy_of(&shared("etl/slowppt.etl.zip")).ok("stacks trace --tid 3308 --by module --top 2", &[]);
    let modules: Vec<&str> = table.lines().filter_map(|line| line.split(' ').next_back()).collect();
    assert_eq!(modules, ["module", "WindowsCodecs.dll", "GdiPlus.dll"]);
}

#[test]
#[ignore = "needs ../shared"]
fn the_lock_is_explained_in_five_keys_that_the_screen_offers() {
    for size in [(160, 45), (80, 24)] {
        let symbols = SymbolSources { folders: vec![shared("causes/symbols")], ..SymbolSources::default() };
        let mut viewer = App::open(
            Options { symbols, read_only: true, ..Options::new(&shared("causes/lock.data.zst")) },
            size,
        );
        expect(&mut viewer, "", &["lookup_session", "flush_cache"]);
        expect(&mut viewer, "Esc Backspace", &["Waits", "Tab next"]);
        expect(&mut viewer, "Tab Tab", &["server", "lookup_session", "Enter go"]);
        expect(
            &mut viewer,
            "↓ ↓ Enter",
            &["server waited in lookup_session, and was woken by flusher from flush_cache."],
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn android_recordings_name_their_own_frames() {
    for (path, of) in [
        ("perf/simpleperf-offcpu-v2.data", "wall"),
        ("perf/simpleperf-offcpu-old.data", "cpu"),
        ("perfetto/android12-cpuschedstack.pftrace", "off-cpu"),
    ] {
        let rows = File::copy_of(&shared(path)).rows(&format!("stacks trace --of {of} --by function"));
        let named = sum(&rows, "self_count", |row| {
            row["function"].as_str().is_some_and(|name| !name.contains("0x") && !name.starts_with("_Z"))
        });
        assert!(named * 10 > 7 * sum(&rows, "self_count", |row| !row["function"].is_null()), "{path}");
    }
    let app = File::copy_of(&shared("perf/simpleperf-offcpu-v2.data"));
    let waits = app.folded("trace --of off-cpu").join("\n");
    // One method is interpreted, and the other compiled.
    assert!(
        waits.contains(";android.app.ActivityThread.main;")
            && waits.contains(";android.os.MessageQueue.next;"),
        "{waits}"
    );
}

#[test]
#[ignore = "needs ../shared"]
fn cuts_of_real_recordings_keep_their_stacks() {
    let paths = [
        "causes/lock.data.zst",
        "causes/lock-dwarf.data.zst",
        "causes/lock.dat",
        "causes/lock.tracefs.txt",
        "causes/lock.perf-script.txt.zst",
        "etl/filtrace-etw.etl",
        "etl/net.4.5.2.x64.etl",
    ];
    for path in paths {
        let file = File::copy_of(&shared(path));
        let info = file.json("info trace");
        let [start, end] = ["start_ns", "end_ns"].map(|key| info[key].as_i64().unwrap());
        check_cuts(&file, start + (end - start) * 11 / 20, start + (end - start) * 13 / 20, path);
    }
    // A cut has no stack memory, so its stacks are unwound as it is made. It says so if they could not be.
    let file = File::copy_of(&shared("causes/lock-dwarf.data.zst"));
    assert!(
        file.notes("export trace --from 0.2s --to 0.8s -o early").contains("Export again with --symbols")
    );
    file.ok(&format!("export trace --from 0.2s --to 0.8s -o cut {}", symbols()), &[]);
    assert_eq!(
        file.folded(&format!("cut {}", symbols())),
        file.folded(&format!("trace --from 0.2s --to 0.8s {}", symbols()))
    );
}

/// This file's clock snapshots put its samples 0.66 ms before their switches.
#[test]
#[ignore = "needs ../shared"]
fn samples_of_switches_are_lined_up_with_their_own_waits() {
    let file = File::copy_of(&shared("perfetto/android12-cpuschedstack.pftrace"));
    let wait = &file.rows("delays trace --waits --filter PowerManagerSer --from 10s --to 11s")[0];
    // A looper sleeps for 1.4 s only in its poll. The sample that falls in that time is of its next wait, for a lock.
    assert_eq!((&wait["duration_ns"], &wait["wait_kind"]), (&1_406_963_600.into(), &"poll".into()));
}
