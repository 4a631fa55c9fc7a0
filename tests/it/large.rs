//! Large traces: the ceiling on memory, and the cache. A plain load is the twin of both.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use crate::harness::{File, RUNLANE, check_cuts, project, shared};
use crate::pty::Pty;
use crate::support::generate::{self, Machine};
use crate::support::profile::{Profile, USER};
use crate::support::samples::{ping_pong, variants};
use crate::support::script::{EPOCH, Leaves, Script};
use crate::support::simulation::simulate_queues;
use crate::support::{etl, perf, perfetto, stacks, text, tracedat};

const REPORTS: [&str; 3] = [
    "info trace --format json",
    "delays trace --top 30 --format json",
    "threads trace --from 1s --to 1.7s --format json",
];
/// More than is left of the least ceiling, and few enough threads for each to fill pages of its index.
const TOO_LARGE: Machine = Machine { switches: 2_500_000, threads: 50, cpus: 4 };

fn generated(machine: Machine, write: fn(Machine, &std::path::Path)) -> Vec<u8> {
    let file = File::new("");
    write(machine, &file.path);
    file.bytes()
}

/// The least that is cached.
fn large() -> File {
    static BYTES: LazyLock<Vec<u8>> =
        LazyLock::new(|| generated(Machine { switches: 1_000_000, ..TOO_LARGE }, generate::perfetto));
    File::new(&*BYTES)
}

/// The files of all sections whose names start with `name`.
fn sections(file: &File, name: &str) -> Vec<PathBuf> {
    let is_wanted = |path: &PathBuf| path.extension().unwrap_or_default().to_str().unwrap().starts_with(name);
    let all = fs::read_dir(file.beside("cache/runlane/timelines")).into_iter().flatten();
    all.map(|entry| entry.unwrap().path()).filter(is_wanted).collect()
}

/// That of the only cached arena. A timeline that is built again gets another.
#[track_caller]
fn inode(file: &File) -> u64 {
    let arenas = sections(file, "arena");
    let [arena] = &arenas[..] else { panic!("{arenas:?}") };
    arena.metadata().unwrap().ino()
}

#[test]
fn a_second_look_comes_from_a_private_cache_that_survives_marks() {
    let file = large();
    let plain = REPORTS.map(|words| file.ok(words, &["--no-cache"]));
    assert!(sections(&file, "").is_empty());
    file.ok("exits trace", &[]);
    let first = inode(&file);
    let entry = sections(&file, "arena").remove(0);
    assert_eq!(
        [&entry, entry.parent().unwrap()].map(|path| path.metadata().unwrap().mode() & 0o777),
        [0o600, 0o700]
    );
    assert_eq!(REPORTS.map(|words| file.ok(words, &[])), plain);
    file.ok("mark add trace --at 1s --to 1.7s here", &[]);
    assert_eq!(file.ok("threads trace --mark 1 --format json", &[]), plain[2]);
    assert_eq!(file.json("mark list trace"), file.json("mark list trace --no-cache"));
    assert!(file.fails(1, "mark add trace --at 1s --tid 7", &[]).contains("no thread has the tid 7"));
    assert_eq!(inode(&file), first);
}

/// A small story in a file that is large enough to be cached.
fn padded_text() -> Vec<u8> {
    let comment = format!("#{:1022}\n", "");
    [text::write(&ping_pong(50), text::Style::Keyed), comment.repeat(64 << 10).into_bytes()].concat()
}

#[test]
fn a_second_look_unpacks_and_indexes_only_if_it_must() {
    let file = File::new(zstd::encode_all(&padded_text()[..], 1).unwrap());
    let without_room = |words: &str| {
        let script = format!("ulimit -f 100; XDG_CACHE_HOME=$PWD/cache exec $0 {words}");
        let output = Command::new("sh")
            .args(["-c", &script, RUNLANE])
            .current_dir(file.folder.path())
            .output()
            .unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    };
    assert_eq!(without_room("delays trace"), None);
    let reports = ["delays trace", "threads trace --from 1ms", "mark list trace"];
    let plain = reports.map(|words| Some(file.ok(words, &["--no-cache"])));
    file.ok("exits trace", &[]);
    assert_eq!(reports.map(without_room), plain);
    assert_eq!(file.ok("info trace", &[]), file.ok("info trace --no-cache", &[]));

    let metadata = sections(&file, "metadata").remove(0);
    fs::File::options().write(true).open(metadata).unwrap().write_all_at(b"damage", 20).unwrap();
    assert_eq!(without_room(reports[0]), None);
    assert_eq!(
        [Some(file.ok(reports[0], &[])), without_room(reports[0])],
        [plain[0].clone(), plain[0].clone()]
    );

    file.ok("mark add trace --at 1ms packed", &[]);
    assert!(
        file.ok(reports[2], &[]).contains("packed") && without_room(reports[2]).unwrap().contains("packed")
    );
}

#[test]
fn a_perf_data_that_is_read_once_is_cached_and_cut_like_any_other() {
    let options = perf::Options { round_steps: Some(100_000), ..Default::default() };
    let file = File::new(perf::write(&simulate_queues(1, 900_000).script, &options));
    assert!(file.path.metadata().unwrap().len() > 70 << 20);
    let report = "threads trace --format json";
    let first = file.ok(report, &[]);
    let cached = inode(&file);
    assert_eq!((file.ok(report, &[]), inode(&file)), (first, cached));

    // The first cut goes by the cached index, and the second by a scan.
    let range = format!("--from 1ms --to {}ns", file.timeline().span.nanos() / 50 * 49);
    file.ok(&format!("export trace {range} -o cut"), &[]);
    file.ok(&format!("export trace {range} -o twin --no-cache"), &[]);
    let cut = File::copy_of(&file.beside("cut"));
    assert_eq!(cut.ok(report, &[]), file.ok("threads twin --format json --no-cache", &[]));
    let cached = inode(&cut);
    cut.ok(report, &[]);
    assert_eq!(inode(&cut), cached);
}

#[test]
fn a_file_that_is_indexed_only_after_a_mark_is_cut_with_it() {
    let file = File::new(padded_text());
    file.ok("exits trace", &[]);
    file.ok("mark add trace --at 1ms first", &[]);
    let script = "XDG_CACHE_HOME=$PWD/cache exec $0 trace";
    let mut pty = Pty::spawn(&["sh", "-c", script, RUNLANE], file.folder.path(), (200, 40));
    pty.expect("", "first");
    pty.expect("", "/cell");
    pty.expect("msecond\r", "Saved");
    pty.expect("0e\x15cut.txt\r", "Exported to cut.txt");
    assert_eq!(file.mark_texts().len(), 2);
    assert_eq!(file.json("mark list cut.txt"), file.json("mark list trace --no-cache"));
    assert_eq!(file.json("threads cut.txt"), file.json("threads trace --no-cache"));
}

#[test]
fn a_damaged_stale_or_foreign_entry_is_never_believed() {
    let file = large();
    let words = REPORTS[2];
    let plain = file.ok(words, &[]);
    let damages: [fn(&fs::File, u64); 2] = [
        |entry, len| entry.write_all_at(b"damage", len / 2).unwrap(),
        |entry, len| entry.set_len(len / 3).unwrap(),
    ];
    for (section, damage) in ["arena", "timeline"].into_iter().flat_map(|name| damages.map(|one| (name, one)))
    {
        // While it is open, its inode cannot be reused.
        let _arena = fs::File::open(&sections(&file, "arena")[0]).unwrap();
        let before = inode(&file);
        let damaged = fs::File::options().write(true).open(&sections(&file, section)[0]).unwrap();
        damage(&damaged, damaged.metadata().unwrap().len());
        assert!(file.ok(words, &[]) == plain && inode(&file) != before, "{section}");
    }

    // Between the places that a fingerprint reads, and with the same length and time.
    let trace = fs::File::options().write(true).open(&file.path).unwrap();
    let about = file.path.metadata().unwrap();
    trace.write_all_at(&[0; 40_000], about.len() / 32).unwrap();
    trace.set_modified(about.modified().unwrap()).unwrap();
    assert!(file.json("info trace")["switches"].as_u64().unwrap() < 1_000_000);

    let file = large();
    file.ok(words, &[]);
    assert!(Command::new("cp").arg(RUNLANE).arg(file.beside("other")).status().unwrap().success());
    let mut other = Command::new(file.beside("other"));
    assert!(
        other
            .arg("exits")
            .arg(&file.path)
            .env("XDG_CACHE_HOME", file.beside("cache"))
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(sections(&file, "arena").len(), 2);
}

#[test]
fn the_cache_keeps_to_its_size_and_drops_what_was_used_longest_ago() {
    let file = large();
    file.ok("exits trace --cache-size 1M", &[]);
    assert!(sections(&file, "").is_empty());
    file.ok("exits trace", &[]);
    let first = sections(&file, "arena").remove(0);
    let entry_bytes: u64 = sections(&file, "").iter().map(|path| path.metadata().unwrap().len()).sum();
    let size = (entry_bytes * 5 / 2).to_string();
    for name in ["second", "third"] {
        fs::copy(&file.path, file.beside(name)).unwrap();
    }
    for name in ["second", "trace", "third"] {
        file.ok("exits", &[name, "--cache-size", &size]);
    }
    assert!(sections(&file, "arena").len() == 2 && first.exists());
}

#[test]
#[ignore = "needs ../shared"]
fn stacks_and_slices_that_only_a_load_finds_are_found_on_a_second_look() {
    let comment = format!("#{:1022}\n", "");
    for (name, filler) in
        [("causes/lock.dat", &[0; 1024][..]), ("causes/lock.tracefs.txt", comment.as_bytes())]
    {
        let file = File::new([fs::read(shared(name)).unwrap(), filler.repeat(64 << 10)].concat());
        let reports = ["info trace", "explain trace", "stacks trace --of off-cpu", "slices trace"];
        let plain = reports.map(|words| file.json(&format!("{words} --no-cache")));
        file.ok("exits trace", &[]);
        let first = inode(&file);
        for look in ["second", "third"] {
            assert_eq!(reports.map(|words| file.json(words)), plain, "{name}, {look}");
        }
        assert!(inode(&file) == first && plain[2][0].is_object() && plain[3][0].is_object(), "{name}");
    }
}

#[test]
fn under_a_ceiling_every_figure_is_the_same_and_a_full_disk_is_named() {
    let file = File::new(generated(TOO_LARGE, generate::etl));
    fs::create_dir(file.beside("scratch")).unwrap();
    for words in &REPORTS[1..] {
        let mut bounded = file.command(words, &["--memory", "64M"]);
        let output = bounded.env("TMPDIR", file.beside("scratch")).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), file.ok(words, &["--no-cache"]));
    }
    assert_eq!(fs::read_dir(file.beside("scratch")).unwrap().count(), 0);
    assert!(file.fails(2, "info trace --memory 1M", &[]).contains("at least 64M"));

    let script = "ulimit -f 1000; export RUNLANE_NO_CACHE=1 RUNLANE_MEMORY=64M; $0 exits trace; echo code $?; read _; exec $0 trace";
    let mut pty = Pty::spawn(&["bash", "-c", script, RUNLANE], file.folder.path(), (200, 40));
    pty.expect("", "code 1");
    assert!(pty.screen().contains("cannot be written to a temporary file"), "{}", pty.screen());
    pty.expect("\r", "no room to load the rest");
    pty.expect("", "worker");
    pty.wait_until("the load to end", |pty| pty.screen().contains("/cell"));
    pty.expect("i", "raise --memory");
}

/// Each report is the same under the least ceiling, and the first needs the temporary file.
#[track_caller]
fn check_overflow(file: &File, reports: &[&str]) {
    for words in reports {
        let words = format!("{words} --format json --no-cache");
        let plain = file.ok(&words, &[]);
        assert!(plain.lines().count() > 3 && file.ok(&words, &["--memory", "64M"]) == plain, "{words}");
    }
    let script = format!("ulimit -f 1000; exec $0 {} --no-cache --memory 64M", reports[0]);
    let output =
        Command::new("sh").args(["-c", &script, RUNLANE]).current_dir(file.folder.path()).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && message.contains("raise --memory"), "{message}");
}

/// What a command prints, and how much it reads with the cache. Linux adds that to the count of the shell.
fn with_bytes_read(file: &File, words: &str) -> (String, u64) {
    let script = format!("XDG_CACHE_HOME=$PWD/cache $0 {words} >printed && grep rchar /proc/$$/io");
    let output =
        Command::new("sh").args(["-c", &script, RUNLANE]).current_dir(file.folder.path()).output().unwrap();
    assert!(output.status.success(), "{words}: {output:?}");
    let count = String::from_utf8(output.stdout).unwrap().split_whitespace().last().unwrap().parse().unwrap();
    (fs::read_to_string(file.beside("printed")).unwrap(), count)
}

/// After one look, and after a mark, a report is the same and does not need the trace's events.
#[track_caller]
fn check_cached(file: &File, words: &str, section: &str) {
    let size = file.path.metadata().unwrap().len();
    let plain = file.ok(words, &["--no-cache"]);
    assert_eq!(file.ok(words, &[]), plain);
    for ceiling in ["", "--memory 64M"] {
        let (printed, read) = with_bytes_read(file, &format!("{words} {ceiling}"));
        assert!(printed == plain && read < size, "{words} {ceiling} read {read} of {size}");
    }
    let detail = sections(file, section).remove(0);
    let first = detail.metadata().unwrap().ino();
    fs::File::options().write(true).open(&detail).unwrap().write_all_at(b"damage", 5000).unwrap();
    assert!(file.ok(words, &[]) == plain && detail.metadata().unwrap().ino() != first);

    let inodes = || {
        [sections(file, "arena"), sections(file, section)]
            .concat()
            .iter()
            .map(|entry| entry.metadata().unwrap().ino())
            .collect::<BTreeSet<u64>>()
    };
    let before = inodes();
    file.ok("mark add trace --at 1ms here", &[]);
    assert!(file.ok(words, &[]) == plain && inodes() == before);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn tracks_are_cached_once_they_have_been_read() {
    let file = File::new("");
    generate::slices(1_100_000, &file.path);
    check_cached(&file, "slices trace --by name --from 1s --to 1.1s", "tracks");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn stacks_are_cached_once_they_have_been_read() {
    check_cached(&many_samples(), "stacks trace --from 50s --to 51s", "stacks");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn with_the_cache_a_range_is_the_same_and_reads_little_of_the_trace() {
    let script = ping_pong(60_000);
    let machine = Machine { switches: 1_000_000, ..TOO_LARGE };
    let padded = |bytes: Vec<u8>| [bytes, vec![0; 64 << 20]].concat();
    let files = [
        ("etl", File::new(generated(machine, generate::etl))),
        ("perfetto", large()),
        ("perf", File::new(padded(perf::write(&script, &perf::Options::default())))),
        ("tracedat", File::new(padded(tracedat::write(&script, &tracedat::Options::default())))),
        ("text", File::new(text::write(&ping_pong(100_000), text::Style::Keyed))),
    ];
    for (format, file) in files {
        file.ok("exits trace", &[]);
        let (_, for_the_cache) = with_bytes_read(&file, "threads trace");
        // The header of a trace.dat has no length, so megabytes are read for it.
        let most = for_the_cache + if format == "tracedat" { 20 << 20 } else { 8 << 20 };
        for words in ["events trace --from 2s --to 2.01s", "info trace"] {
            let plain = file.ok(words, &["--no-cache"]);
            assert!(file.ok(words, &[]) == plain && plain.lines().count() > 5, "{format}: {words}");
            let (printed, read) = with_bytes_read(&file, words);
            assert!(printed == plain && read < most, "{format}: {words} read {read}");
        }
        for name in ["cut", "cut.pftrace"] {
            let words = format!("export trace --from 2s --to 2.01s -o {name} --force");
            file.ok(&words, &["--no-cache"]);
            let plain = fs::read(file.beside(name)).unwrap();
            let read = with_bytes_read(&file, &words).1;
            assert!(fs::read(file.beside(name)).unwrap() == plain, "{format}: {name}");
            assert!(read < most, "{format}: {name} read {read}");
        }
    }
}

#[test]
fn a_cut_or_a_list_that_passes_over_much_has_all_of_its_range() {
    let script = ping_pong(6000);
    let in_small_buffers = |compact| etl::Options { compact, buffer_size: 1024, ..Default::default() };
    let variants = [
        ("classic", etl::write(&script, &in_small_buffers(false))),
        ("compact", etl::write(&script, &in_small_buffers(true))),
        ("perf", perf::write(&script, &perf::Options::default())),
        ("tracedat", tracedat::write(&script, &tracedat::Options::default())),
        ("text", text::write(&script, text::Style::Keyed)),
    ];
    for (name, bytes) in variants {
        let file = File::new(bytes);
        let all = file.rows("events trace");
        for from in (0..590_000_000).step_by(82_030_000) {
            check_cuts(&file, from, from + 9_000_000, name);
            let range = format!("--from {from}ns --to {}ns", from + 9_000_000);
            let is_within =
                |event: &&Value| (from..=from + 9_000_000).contains(&event["at_ns"].as_i64().unwrap());
            let listed = file.rows(&format!("events trace {range}"));
            assert!(listed.len() > 150 && listed.iter().eq(all.iter().filter(is_within)), "{name} {range}");
            assert!(file.rows(&format!("events cut {range}")).len() >= listed.len(), "{name} {range}");
        }
    }
}

#[test]
fn a_convoy_late_in_a_long_trace_is_told_from_what_lies_around_it() {
    const START: u64 = 100_000_000;
    // Three threads pass a lock around, and each holds it for 2 ms.
    let hold = |script: Script, turn: u64| {
        let at = START + 2000 * turn;
        let own = turn as u32 % 3;
        script.run(at, at + 1995, own, 11 + own, Leaves::Asleep).wake(
            at + 1990,
            own,
            11 + own,
            11 + (own + 1) % 3,
        )
    };
    let convoy = perfetto::write(&(0..90).fold(Script::new(3), hold), true);
    let file = File::new([generated(TOO_LARGE, generate::perfetto), convoy].concat());
    let answer = file.json("explain trace --tid 12 --from 100.05s --to 100.15s");
    assert_eq!(answer["findings"][0]["cause"], "lock", "{answer}");
}

#[test]
fn a_conversion_through_a_temporary_cut_is_the_direct_one() {
    let unpacked =
        |path: &str| zstd::decode_all(fs::File::open(project("tests/fixtures").join(path)).unwrap()).unwrap();
    let mut cases = vec![
        ("no switch", unpacked("partial/filter.data.zst"), "--from 1349782015ns --to 1514107969ns"),
        ("container", unpacked("cases/container.data.zst"), "--from 2581364906ns --to 2645795698ns"),
    ];
    let needs_no_unpacking = |(name, _): &(&str, Vec<u8>)| {
        ["etl.", "tracedat.", "text.", "perf.plain"].iter().any(|start| name.starts_with(start))
    };
    let variants = variants(&ping_pong(50)).into_iter().filter(needs_no_unpacking);
    cases.extend(variants.map(|(name, bytes)| (name, bytes, "--from 3020us --to 3950us")));
    for (name, bytes, range) in cases {
        let file = File::new(bytes);
        let [through_a_cut, direct] = [".", "missing"].map(|folder| {
            let mut export = file.command(&format!("export trace {range} -o cut.pftrace --force"), &[]);
            assert!(export.env("TMPDIR", file.beside(folder)).output().unwrap().status.success(), "{name}");
            fs::read(file.beside("cut.pftrace")).unwrap()
        });
        assert!(through_a_cut == direct, "{name}");
    }
}

#[test]
fn a_save_that_moves_marks_within_a_text_leaves_its_events_whole() {
    let text = text::write(&ping_pong(100_000), text::Style::Keyed);
    let middle =
        text.len() / 100 + text[text.len() / 100..].iter().position(|&byte| byte == b'\n').unwrap() + 1;
    let file = File::new(&text[..middle]);
    for number in 0..120 {
        file.ok("mark add trace --at 1ms", &[&format!("{number:x>250}")]);
    }
    fs::write(&file.path, [&file.bytes()[..], &text[middle..]].concat()).unwrap();
    file.ok("exits trace", &[]);
    file.ok("mark add trace --at 2ms moved", &[]);
    // Together these start in every part of a piece.
    for from in (1_000_000..1_036_000).step_by(2000) {
        let events = file.rows(&format!("events trace --from {from}us --to {}us", from + 999));
        assert_eq!(events.len(), 60, "from {from} us");
    }
}

#[test]
fn tracks_go_into_the_temporary_file_too_and_stay_the_same() {
    let file = File::new("");
    generate::slices(600_000, &file.path);
    let reports = [
        "slices trace --by name",
        "slices trace --from 1s --to 1.01s",
        "counters trace",
        "interrupts trace --by thread",
    ];
    check_overflow(&file, &reports);
}

fn many_samples() -> File {
    let sample = |profile: Profile, number: u64| {
        let leaf = [stacks::PARSE, stacks::LOOKUP, stacks::FLUSH][(number * number % 7 % 3) as usize];
        profile.sample(10 + 100 * number, stacks::SERVER, &[USER, leaf, stacks::MAIN])
    };
    File::new((0..1_200_000).fold(stacks::mapped(), sample).bytes(false))
}

#[test]
fn so_do_stacks() {
    check_overflow(&many_samples(), &["stacks trace", "stacks trace --from 50s --to 51s"]);
}

#[test]
fn a_cut_that_passes_over_bundles_is_the_one_that_reads_them_all() {
    let bytes = generated(Machine { switches: 40_000, ..TOO_LARGE }, generate::perfetto);
    // No bundle in a compressed packet can be passed over.
    let packed = perfetto::packet(&perfetto::nested(133, &[&zstd::bulk::compress(&bytes, 1).unwrap()]));
    let files = [File::new(bytes), File::new(packed)];
    for from in (0..170).step_by(7) {
        let [quick, slow] = files.each_ref().map(|file| {
            file.ok(&format!("export trace --from {from}ms --to {}ms -o cut --force", from + 3), &[]);
            fs::read(file.beside("cut")).unwrap()
        });
        assert!(quick == slow, "from {from} ms");
    }
}

#[test]
fn a_timeline_that_is_built_twice_is_cached_as_it_ends() {
    // A CPU that starts only at the end contradicts what the first events showed.
    let mut late = perfetto::Bundle::default();
    for turn in 0..1000 {
        late.compact_switch(EPOCH + 9_000_000_000 + turn, 1, 1000 + turn as u32 % 2, b"late");
    }
    let file = File::new([large().bytes(), late.close(4)].concat());
    let plain = REPORTS.map(|words| file.ok(words, &["--no-cache"]));
    file.ok("exits trace", &[]);
    let first = inode(&file);
    assert!(REPORTS.map(|words| file.ok(words, &[])) == plain && inode(&file) == first);
}

#[test]
#[cfg(target_os = "linux")]
fn a_kill_while_the_cache_is_written_leaves_nothing_that_is_believed() {
    use crate::killing::{Ending, kill_after_changes};
    let file = large();
    let plain = file.ok(REPORTS[1], &["--no-cache"]);
    assert_eq!(kill_after_changes(file.command("exits trace", &[]), 3), Ending::Killed);
    let left = sections(&file, "");
    assert!(sections(&file, "arena").is_empty() && left[0].metadata().unwrap().len() > 0, "{left:?}");
    assert_eq!(file.ok(REPORTS[1], &[]), plain);

    // A kill between two sections leaves an arena without the rest of its timeline.
    fs::remove_file(sections(&file, "timeline").remove(0)).unwrap();
    assert_eq!(file.ok(REPORTS[1], &[]), plain);
}

#[test]
fn findings_are_cached_and_come_back_whole() {
    let file = large();
    let answers = ["explain trace --format json", "explain trace --format markdown", "snapshot trace"];
    let plain = answers.map(|words| file.ok(words, &["--no-cache"]));
    file.ok("explain trace --filter worker-1", &[]);
    assert!(sections(&file, "findings").is_empty());
    assert_eq!(answers.map(|words| file.ok(words, &[])), plain);

    let section = sections(&file, "findings").remove(0);
    let first = section.metadata().unwrap().ino();
    assert_eq!(answers.map(|words| file.ok(words, &[])), plain);
    assert_eq!(section.metadata().unwrap().ino(), first);
    fs::File::options().write(true).open(&section).unwrap().write_all_at(b"damage", 20).unwrap();
    assert_eq!(file.ok(answers[0], &[]), plain[0]);
}

#[test]
fn the_worst_of_equal_delays_are_the_first_of_all_delays() {
    let machine = Machine { switches: 60_000, threads: 12, cpus: 4 };
    let file = File::new(generated(machine, generate::periodic_perfetto));
    for range in ["", "--from 0.7s"] {
        let all = file.rows(&format!("delays trace --top 100000 {range}"));
        assert!(all.len() > 30_000 && all[0]["duration_ns"] == all[30_000]["duration_ns"], "{}", all[0]);
        assert_eq!(file.rows(&format!("delays trace --top 10 {range}")), all[..10]);
    }
}
