//! Saves that are raced, killed, starved of space, or aimed at a file that is not theirs to change.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::{Command, Stdio};

use runlane::{MarkError, Trace, Unsaved};

use crate::harness::{File, RUNLANE, case, outline, project, shared};
use crate::support::samples::{self, ping_pong};
use crate::support::{etl, perf};

/// One trace for each way of saving.
fn traces(rounds: u64) -> Vec<(&'static str, Vec<u8>)> {
    let script = ping_pong(rounds);
    let mut traces = script.everywhere();
    traces.push(("zip", samples::zip(&[("a.etl", &traces[0].1)])));
    traces.push(("pipe", perf::write(&script, &perf::Options { pipe: true, ..Default::default() })));
    traces
}

#[test]
fn eight_processes_at_once_lose_nothing() {
    for (format, bytes) in traces(20) {
        let file = File::new(bytes);
        let start = |writer: u32| {
            file.command(&format!("mark add trace --at {writer}us {writer}"), &[])
                .stdout(Stdio::null())
                .spawn()
                .unwrap()
        };
        let writers: Vec<_> = (1..=8).map(start).collect();
        assert!(writers.into_iter().all(|mut writer| writer.wait().unwrap().success()), "{format}");
        let mut ids: Vec<_> =
            Trace::open(&file.path).unwrap().marks().iter().map(|mark| mark.id.unwrap()).collect();
        ids.sort();
        assert_eq!(
            (file.mark_texts().concat(), ids, file.names_in_folder()),
            ("12345678".to_owned(), (1..=8).collect(), vec!["trace".to_owned()]),
            "{format}"
        );
    }
}

/// Kills a save of a second mark at each step of its writing. Afterwards `check` looks at the trace, and a further
/// save must work and leave nothing else in the folder.
#[cfg(target_os = "linux")]
fn kill_saves(new_file: impl Fn() -> File, at: &str, check: impl Fn(&File)) {
    use crate::killing::{Ending, kill_after_changes, kill_points};
    let add = format!("mark add trace --at {at}");
    let marked_file = || {
        let file = new_file();
        file.ok(&add, &[]);
        file
    };
    let whole = marked_file();
    let old_count = whole.mark_texts().len();
    let Ending::Finished(changes) = kill_after_changes(whole.command(&add, &[]), usize::MAX) else {
        panic!()
    };
    let mut has_killed_mid_write = false;
    for allowed in kill_points(changes) {
        let file = marked_file();
        let untouched = (file.bytes(), file.names_in_folder());
        assert_eq!(kill_after_changes(file.command(&add, &[]), allowed), Ending::Killed);
        let left = (file.bytes(), file.names_in_folder());
        has_killed_mid_write |= left != untouched && left != (whole.bytes(), whole.names_in_folder());
        let count = file.mark_texts().len();
        assert!(count == old_count || count == old_count + 1, "killed after {allowed} of {changes}");
        check(&file);
        file.ok(&add, &[]);
        assert_eq!((file.mark_texts().len(), file.names_in_folder()), (count + 1, vec!["trace".to_owned()]));
    }
    assert!(has_killed_mid_write, "no kill left a half-written file");
}

#[test]
#[cfg(target_os = "linux")]
fn a_kill_at_any_write_leaves_the_old_marks_or_the_new() {
    for (format, bytes) in traces(1500) {
        let lanes = outline(&File::new(&bytes).timeline());
        let check = |file: &File| {
            let timeline = file.timeline();
            assert!(outline(&timeline) == lanes && timeline.problems.list().is_empty(), "{format}");
        };
        kill_saves(|| File::new(&bytes), "2us", check);
        // A file with another link is saved in place.
        let elsewhere = File::new("");
        let linked_file = || {
            let file = File::new(&bytes);
            fs::hard_link(&file.path, elsewhere.folder.path().join(file.folder.path().file_name().unwrap()))
                .unwrap();
            file
        };
        kill_saves(linked_file, "2us", check);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_killed_save_leaves_a_cuts_stacks_and_tracks_whole() {
    let answers = |file: &File| {
        ["stacks trace --of wall --format json", "slices trace --format json"]
            .map(|words| file.run(words, &[]))
    };
    for entry in fs::read_dir(project("tests/fixtures/v3")).unwrap().map(Result::unwrap) {
        let before = answers(&File::copy_of(&entry.path()));
        assert!(before.iter().any(|output| output.stdout.len() > 100), "{entry:?}");
        kill_saves(
            || File::copy_of(&entry.path()),
            "@5.0001",
            |file| assert!(answers(file) == before, "{entry:?}"),
        );
    }
}

#[test]
fn no_room_leaves_the_trace_as_it_was() {
    for (format, bytes) in traces(200) {
        let file = File::new(bytes);
        file.ok("mark add trace --at 1us old", &[]);
        let before = file.bytes();
        // Blocks of 512 bytes: room for the trace and part of the mark, or for an ETL not even that.
        let blocks =
            if ["etl", "zip"].contains(&format) { before.len() / 1024 } else { before.len() / 512 + 1 };
        for (words, blocks) in [
            (format!("mark add trace --at 2us {}", "長".repeat(255)), blocks),
            ("export trace -o cut".to_owned(), 1),
        ] {
            let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" {words}");
            let output = Command::new("sh")
                .args(["-c", &script, RUNLANE])
                .current_dir(file.folder.path())
                .output()
                .unwrap();
            let message = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.code() == Some(1) && message.contains("too large"), "{format}: {message}");
            assert!(file.bytes() == before && file.names_in_folder() == ["trace"], "{format}");
        }
    }
}

fn refusal(trace: &Trace) -> Unsaved {
    match trace.comment_mark_at(trace.time_zero().unwrap(), None, "stray") {
        Err(MarkError::Unsaved { reason, .. }) => reason,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_trace_that_was_replaced_or_grew_gets_no_marks() {
    for ((format, bytes), (_, other)) in traces(20).into_iter().zip(traces(21)) {
        for by_rename in [true, false] {
            let file = File::new(&bytes);
            let trace = Trace::open(&file.path).unwrap();
            trace.time_zero().unwrap();
            fs::write(file.beside(if by_rename { "new" } else { "trace" }), &other).unwrap();
            let _ = fs::rename(file.beside("new"), &file.path);
            assert_eq!(refusal(&trace), Unsaved::Changed, "{format}");
            assert!(file.bytes() == other, "{format}");
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_trace_that_a_recorder_still_has_open_gets_no_marks() {
    let file = File::demo();
    let output = fs::File::options().append(true).open(&file.path).unwrap();
    let mut recorder = Command::new("cat").stdin(Stdio::piped()).stdout(output).spawn().unwrap();
    assert!(file.fails(1, "mark add trace --at 1s", &[]).contains("still writing"));
    drop(recorder.stdin.take());
    recorder.wait().unwrap();
    file.ok("mark add trace --at 1s", &[]);
}

#[test]
fn permissions_owner_and_symlinks_survive() {
    for (format, bytes) in traces(3) {
        let file = File::new(bytes);
        std::os::unix::fs::symlink("trace", file.beside("link")).unwrap();
        fs::set_permissions(&file.path, fs::Permissions::from_mode(0o640)).unwrap();
        // Only root can give it away. For others it stays their own.
        let _ = std::os::unix::fs::chown(&file.path, Some(4321), Some(4322));
        let owner = || {
            fs::metadata(&file.path)
                .map(|metadata| (metadata.uid(), metadata.gid(), metadata.mode()))
                .unwrap()
        };
        let before = owner();
        file.ok("mark add link --at 1us through", &[]);
        assert!(file.beside("link").is_symlink(), "{format}");
        assert_eq!((owner(), file.mark_texts()), (before, vec!["through".to_owned()]), "{format}");
    }
}

const NOBODY: u32 = 65534;

fn mark_as_nobody(file: &File) -> std::process::Output {
    use std::os::unix::process::CommandExt;
    // If this process wrote the copy, a child of another test could inherit it open, and it could not be run.
    assert!(Command::new("cp").arg(RUNLANE).arg(file.beside("runlane")).status().unwrap().success());
    fs::set_permissions(file.folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
    let mut command = Command::new(file.beside("runlane"));
    command
        .args(["mark", "add", "trace", "--at", "1us"])
        .current_dir(file.folder.path())
        .uid(NOBODY)
        .gid(NOBODY);
    command.output().unwrap()
}

#[test]
#[ignore = "needs root"]
fn roots_trace_is_left_alone_by_another_user() {
    for name in ["marks.data", "marks.pftrace"] {
        let file = File::copy_of(&project("tests/fixtures/v1").join(name));
        fs::set_permissions(&file.path, fs::Permissions::from_mode(0o644)).unwrap();
        let before = file.bytes();
        let output = mark_as_nobody(&file);
        assert!(
            String::from_utf8_lossy(&output.stderr).contains("someone else's; mark a copy"),
            "{output:?}"
        );
        assert!(file.bytes() == before && file.names_in_folder() == ["runlane", "trace"]);
    }
}

#[test]
#[ignore = "needs root"]
fn a_trace_keeps_an_owner_and_a_group_that_its_writer_could_not_give() {
    for (owner, mode) in [(NOBODY, 0o644), (NOBODY, 0o660), (0, 0o666)] {
        let file = File::demo();
        std::os::unix::fs::chown(&file.path, Some(owner), Some(0)).unwrap();
        fs::set_permissions(&file.path, fs::Permissions::from_mode(mode)).unwrap();
        let output = mark_as_nobody(&file);
        let saved = fs::metadata(&file.path).unwrap();
        assert!(output.status.success() && file.mark_texts().len() == 1, "{output:?}");
        assert_eq!((saved.uid(), saved.gid(), saved.mode() & 0o777), (owner, 0, mode));
    }
}

#[test]
fn every_name_of_a_file_gets_its_marks_while_the_open_trace_reads_on() {
    for (format, bytes) in traces(200) {
        let file = File::new(&bytes);
        fs::hard_link(&file.path, file.beside("link")).unwrap();
        let trace = Trace::open(&file.path).unwrap();
        let lanes = outline(&file.timeline());
        for text in ["one", "two"] {
            trace.comment_mark_at(trace.time_zero().unwrap(), None, text).unwrap();
        }
        assert!(
            file.mark_texts() == ["one", "two"] && file.bytes() == fs::read(file.beside("link")).unwrap(),
            "{format}"
        );
        let reloaded = runlane_model::load::load(&trace, &Default::default()).unwrap();
        assert!(outline(&reloaded) == lanes && reloaded.problems.list().is_empty(), "{format}");
        file.ok("mark clear link", &[]);
        assert!(format == "zip" || file.bytes() == bytes, "{format}");
    }
}

#[test]
#[ignore = "needs setfacl and setfattr"]
fn acls_and_extended_attributes_survive_and_none_is_gained() {
    let shell = |file: &File, script: &str| {
        let output =
            Command::new("sh").args(["-ec", script]).current_dir(file.folder.path()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    for (format, bytes) in traces(3) {
        for setup in
            ["setfacl -m u:1234:rw trace; setfattr -n user.ticket -v 7 trace", "setfacl -d -m u:1234:rw ."]
        {
            let file = File::new(&bytes);
            let describe = "getfacl -n trace; getfattr -d trace";
            let before = shell(&file, &format!("chmod 640 trace; {setup}; {describe}"));
            file.ok("mark add trace --at 1us", &[]);
            assert_eq!(shell(&file, describe), before, "{format}");
            file.ok("export trace -o cut", &[]);
            assert_eq!(fs::metadata(file.beside("cut")).unwrap().mode() & 0o777, 0o600, "{format}: {setup}");
        }
    }
}

#[test]
fn removing_every_mark_gives_an_etl_its_bytes_back() {
    let script = ping_pong(400);
    let generated = [
        etl::Options::default(),
        etl::Options { compressed: true, ..Default::default() },
        etl::Options { circular: true, ..Default::default() },
    ];
    let generated = generated.iter().map(|options| etl::write(&script, options));
    for (number, original) in generated.chain([case("circular.etl").bytes()]).enumerate() {
        let file = File::new(&original);
        let end = file.json("info trace")["end_ns"].as_u64().unwrap();
        let events = file.ok("events trace", &[]);
        let mut random = fastrand::Rng::with_seed(1);
        for id in 1..=12 {
            file.ok(&format!("mark add trace --at {}ns --id {id}", random.u64(..=end)), &[&"長".repeat(200)]);
            if id % 3 == 0 {
                file.ok(&format!("mark remove trace --id {}", id - 1), &[]);
            }
        }
        assert!(file.mark_texts().len() == 8 && file.ok("events trace", &[]) == events, "{number}");
        file.ok("mark clear trace", &[]);
        assert!(file.bytes() == original, "{number}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn real_etls_get_their_bytes_back_too() {
    for name in ["net.4.5.2.x64.etl", "ShutdownPerfDiagLogger.etl", "filtrace-etw.etl", "vs-gconly.etl"] {
        let file = File::copy_of(&shared("etl").join(name));
        let original = file.bytes();
        for time in ["1ms", "100ms"] {
            file.ok("mark add trace --at", &[time]);
        }
        file.ok("mark clear trace", &[]);
        assert!(file.bytes() == original, "{name}");
    }
}

#[test]
fn findings_are_marked_though_nobody_reads_them() {
    let file = File::copy_of(&project("assets/shop.pftrace"));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = file
        .command("explain trace --save-marks --format json", &[])
        .stdout(writer)
        .stderr(Stdio::null())
        .status();
    assert!(status.unwrap().success() && file.mark_texts().len() == 3);
}
