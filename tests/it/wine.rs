//! The Windows build, under Wine. `.ci/wine` builds it, and names it in `RUNLANE_EXE`.
//!
//! Wine 8 cannot rename over an open file, so it also stands in for a share or a FAT stick.

use std::fs;
use std::process::{Command, Output};

use crate::harness::{File, project};
use crate::pty::Pty;
use crate::support::samples::{self, ping_pong};

fn command(file: &File, limits: &str, words: &str) -> Command {
    let exe = std::env::var("RUNLANE_EXE").expect(".ci/wine sets RUNLANE_EXE");
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{limits} exec wine \"$0\" {words}"), &exe]).current_dir(file.folder.path());
    command
}

#[track_caller]
fn ok(file: &File, words: &str) -> String {
    let Output { status, stdout, stderr } = command(file, "", words).output().unwrap();
    assert!(status.success(), "{words}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

fn traces() -> Vec<(&'static str, Vec<u8>)> {
    let mut traces = ping_pong(300).everywhere();
    traces.extend([("gzip", samples::gzip(&traces[1].1)), ("zip", samples::zip(&[("a.etl", &traces[0].1)]))]);
    traces
}

#[test]
#[ignore = "needs .ci/wine"]
fn each_format_is_read_marked_and_cut_as_on_linux() {
    for (format, bytes) in traces() {
        let windows = File::new(&bytes);
        let linux = File::new(&bytes);
        for words in [
            "threads trace --format json",
            "mark add trace --at 2ms --to 3ms first",
            "mark add trace --at 4ms --tid 11 second",
            "export trace --from 1ms --to 9ms -o cut",
            "export trace --from 2ms --to 9ms -o cut --force",
            "export trace --from 1ms --to 9ms -o cut.pftrace",
            "mark remove trace --id 1",
            "mark list trace --format json",
        ] {
            assert_eq!(ok(&windows, words), linux.ok(words, &[]), "{format}: {words}");
        }
        assert_eq!(windows.names_in_folder(), linux.names_in_folder(), "{format}");
        for words in
            ["threads trace", "mark list trace", "delays cut", "mark list cut", "threads cut.pftrace"]
        {
            assert_eq!(windows.json(words), linux.json(words), "{format}: {words}");
        }
    }
}

#[test]
#[ignore = "needs .ci/wine"]
fn a_save_that_finds_no_room_leaves_the_trace_whole() {
    for (format, bytes) in traces() {
        let file = File::new(&bytes);
        ok(&file, "mark add trace --at 2ms first");
        let before = file.bytes();
        let mut random = fastrand::Rng::with_seed(1);
        let mut mark = || {
            format!(
                r#"{{"at":"3ms","text":"{}"}}"#,
                std::iter::repeat_with(|| random.alphanumeric()).take(200).collect::<String>()
            )
        };
        fs::write(file.beside("marks.json"), format!("[{}]", [(); 2000].map(|()| mark()).join(","))).unwrap();
        let limits = format!("trap '' XFSZ; ulimit -f {};", before.len() / 512 + 200);
        let output = command(&file, &limits, "mark import trace marks.json").output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.starts_with("runlane: "), "{format}: {output:?}");
        assert!(file.bytes() == before, "{format}");
        assert_eq!(file.names_in_folder(), ["marks.json", "trace"], "{format}");
    }
}

#[test]
#[ignore = "needs .ci/wine"]
fn savers_at_once_lose_no_mark_that_they_reported_saved() {
    for (format, bytes) in traces().into_iter().take(3) {
        let file = File::new(&bytes);
        let save = |text: &str| {
            command(&file, "", &format!("mark add trace --at 2ms {text}")).output().unwrap().status.success()
        };
        let saved: Vec<&str> = std::thread::scope(|scope| {
            let savers = ["a", "b", "c", "d"].map(|text| scope.spawn(move || save(text).then_some(text)));
            savers.into_iter().filter_map(|saver| saver.join().unwrap()).collect()
        });
        let mut texts = file.mark_texts();
        texts.sort();
        assert!(!saved.is_empty() && texts == saved, "{format}: {texts:?} for {saved:?}");
        assert_eq!(file.json("threads trace"), File::new(&bytes).json("threads trace"), "{format}");
    }
}

#[test]
#[ignore = "needs .ci/wine"]
fn the_viewer_takes_keys_marks_and_exports() {
    let file = File::demo();
    let exe = std::env::var("RUNLANE_EXE").unwrap();
    let mut compile = Command::new("x86_64-w64-mingw32-gcc");
    assert!(
        compile
            .arg(project("tests/fixtures/wine/relay.c"))
            .arg("-o")
            .arg(file.beside("relay.exe"))
            .status()
            .unwrap()
            .success()
    );
    let script = "RELAY_TO=Z:$(tty) LANG=C.UTF-8 wine relay.exe \"Z:$0\" trace; echo code $?; read _";
    let mut pty = Pty::spawn(&["sh", "-c", script, &exe], file.folder.path(), (140, 40));
    pty.expect("", "Enter show");
    pty.expect("/convoy\r", "▌  convoy-4");
    pty.expect(&"w".repeat(12), "µs/cell");
    pty.expect("vLL", "selected");
    pty.expect("mfound it\r", "Saved into trace");
    pty.expect("e\x15cut\r", "Exported to cut");
    pty.expect("q", "code 0");
    assert_eq!([file.mark_texts(), File::copy_of(&file.beside("cut")).mark_texts()], [["found it"]; 2]);
}

#[test]
#[ignore = "needs .ci/wine"]
fn a_command_that_is_a_batch_file_is_found_and_run() {
    let file = File::copy_of(&project("assets/shop.pftrace"));
    let stand_in = r#"#include <stdio.h>
        #include <windows.h>
        int main(int count, char **words) {
            FILE *calls = fopen("calls", "ab");
            fprintf(calls, "%s\n", words[1]);
            return strcmp(words[1], "-stop") == 0 && !CopyFileA("trace", words[2], FALSE);
        }"#;
    fs::write(file.beside("wpr.c"), stand_in).unwrap();
    let mut compiler = Command::new("x86_64-w64-mingw32-gcc");
    assert!(
        compiler.args(["wpr.c", "-o", "wpr.exe"]).current_dir(file.folder.path()).status().unwrap().success()
    );
    fs::write(file.beside("npm.cmd"), "@echo ran %1\r\n").unwrap();
    let folder = format!("Z:{}", file.folder.path().display()).replace('/', "\\");
    let output = command(&file, "", "record --no-view -- npm test").env("WINEPATH", folder).output().unwrap();
    assert!(output.status.success() && output.stdout.starts_with(b"ran test"), "{output:?}");
    assert_eq!(fs::read_to_string(file.beside("calls")).unwrap(), "-start\n-help\n-stop\n");
}
