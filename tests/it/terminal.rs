//! The real program in a pseudo-terminal.

use std::process::Command;

use base64::Engine;

use crate::harness::{File, RUNLANE, shared};
use crate::pty::Pty;

/// The last thing to appear as a trace with findings opens.
const FINDINGS: &str = "Enter show";

/// A shell runs it, and then reports its exit code and whether the terminal is in its normal mode.
fn in_shell(file: &File, command: &str) -> Pty {
    let script = format!("{command}; echo \"code $? $(stty -a | grep -o -- '-\\?icanon')\"; read _");
    Pty::spawn(&["sh", "-c", &script, RUNLANE], file.folder.path(), (140, 40))
}

#[track_caller]
fn expect_restored(pty: &mut Pty, keys: &str, code: i32) {
    pty.expect(keys, &format!("code {code} icanon"));
    let screen = pty.terminal.screen();
    assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste());
    assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
}

fn whole_job(file: &File, filter: &str, busiest: &str) {
    let mut pty = in_shell(file, "\"$0\" trace");
    pty.expect("", FINDINGS);
    pty.expect(&format!("/{filter}\r"), busiest);
    pty.expect(&"w".repeat(12), "µs/cell");
    pty.expect("/\x15\r0\x1b[Hx", "exits here");
    pty.expect("vLL", "selected");
    pty.expect("mfound it\r", "Saved into trace");
    pty.expect("e\x15cut\r", "Exported to cut");
    expect_restored(&mut pty, "q", 0);
    for name in ["trace", "cut"] {
        in_shell(file, &format!("\"$0\" {name}")).expect("", "1 found");
        assert_eq!(File::copy_of(&file.beside(name)).mark_texts(), ["found it"]);
    }
}

#[test]
fn open_scrub_mark_export_and_reopen() {
    whole_job(&File::demo(), "convoy", "▌  convoy-4");
}

#[test]
#[ignore = "needs ../shared"]
fn the_same_on_a_slow_powerpoint() {
    whole_job(&File::copy_of(&shared("etl/slowppt.etl.zip")), "powerpnt", "▌  MSO.DLL");
}

#[test]
fn the_demo_answers_and_copies_through_osc_52() {
    let file = File::demo();
    let mut pty = in_shell(&file, "cd /; \"$0\" demo");
    pty.expect("", "expire_carts");
    pty.expect("\r", "158 ms selected");
    pty.expect("y", "Copied");
    let output = String::from_utf8_lossy(&pty.output).into_owned();
    let copied = base64::engine::general_purpose::STANDARD
        .decode(output.split("\x1b]52;c;").nth(1).unwrap().split('\x07').next().unwrap())
        .unwrap();
    assert!(String::from_utf8(copied).unwrap().contains("runlane demo --from="));
    expect_restored(&mut pty, "\x03", 0);
}

#[test]
fn a_pipe_leaves_the_keyboard_alive_and_no_mark_is_lost() {
    let file = File::demo();
    let mut pty = in_shell(&file, "cat trace | \"$0\" -");
    pty.expect("", FINDINGS);
    pty.expect("mpiped\r", "S saves a copy");
    pty.expect("q", "q again");
    expect_restored(&mut pty, "q", 0);
    assert!(pty.screen().replace('\n', "").contains(r#""text":"piped""#), "{}", pty.screen());

    let mut pty = in_shell(&file, "cat trace | \"$0\" -");
    pty.expect("", FINDINGS);
    pty.expect("mpiped\r", "S saves a copy");
    pty.expect("S\r", "Saved into trace-marked.pftrace");
    assert_eq!(File::copy_of(&file.beside("trace-marked.pftrace")).mark_texts(), ["piped"]);
}

#[test]
fn a_signal_or_ctrl_c_finishes_a_pending_save() {
    for signal in ["TERM", "HUP", "INT", "the key"] {
        let file = File::demo();
        let mut pty = in_shell(&file, "sh -c 'echo $$ > pid; exec \"$0\" trace' \"$0\"");
        pty.expect("", FINDINGS);
        // The save cannot end while this holds the lock.
        let lock = std::fs::File::open(&file.path).unwrap();
        lock.lock().unwrap();
        pty.expect("mpending\r", "saving…");
        match signal {
            "the key" => pty.send("\x03"),
            _ => assert!(
                Command::new("sh")
                    .arg("-c")
                    .arg(format!("kill -{signal} $(cat pid)"))
                    .current_dir(file.folder.path())
                    .status()
                    .unwrap()
                    .success()
            ),
        }
        pty.wait_until("the viewer to close", |pty| !pty.terminal.screen().alternate_screen());
        lock.unlock().unwrap();
        expect_restored(&mut pty, "", 0);
        assert_eq!(file.mark_texts(), ["pending"], "{signal}");
    }
}

#[test]
fn a_file_that_is_no_trace_leaves_the_terminal_as_it_was() {
    let file = File::new("hello");
    let mut pty = in_shell(&file, "\"$0\" trace");
    expect_restored(&mut pty, "", 1);
    assert!(pty.screen().contains("not a scheduler trace"), "{}", pty.screen());
}

#[test]
fn a_trace_truncated_under_the_viewer_loses_no_mark() {
    let file = File::demo();
    let mut pty = in_shell(&file, "\"$0\" trace");
    pty.expect("", FINDINGS);
    std::fs::write(&file.path, "").unwrap();
    pty.expect("msurvivor\r", "Kept but not saved");
    pty.expect("e\r", "nothing was exported");
    expect_restored(&mut pty, "qq", 0);
    assert!(pty.screen().replace('\n', "").contains("survivor") && file.names_in_folder() == ["trace"]);
}

#[test]
fn ctrl_z_and_fg() {
    let file = File::demo();
    let mut pty = Pty::spawn(&["sh", "-i"], file.folder.path(), (140, 40));
    pty.expect(&format!("'{RUNLANE}' trace\n"), FINDINGS);
    pty.expect("\x1a", "Stopped");
    assert!(!pty.terminal.screen().alternate_screen());
    pty.expect("fg\n", FINDINGS);
    pty.expect("/audio\r!", "had CPU 2 instead");
    pty.send("q");
}
