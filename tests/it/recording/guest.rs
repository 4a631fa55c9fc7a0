//! Recording with privilege, in an emulated machine. `.ci/guest` fetches its kernel.

use std::process::Command;

use serde_json::json;

use crate::explaining::recorded::planted;
use crate::harness::{File, RUNLANE, project, shared};

const SCENES: [&str; 9] =
    ["lock", "inversion", "throttle", "disk", "irq", "affinity", "overload", "compute", "healthy"];
const OTHERS: [&str; 9] =
    ["cgroup", "switching", "flight", "command", "attached", "killed", "contained", "own-disk", "bystander"];
/// Recordings by an ordinary user, under settings that hide something.
const RESTRICTED: [&str; 5] = ["paranoid", "yama", "yama-admin", "everyone", "hidepid"];
const DISK: &str = "-drive if=none,id=d,driver=null-co,size=64M,read-zeroes=on,throttling.bps-write=1048576 \
    -device virtio-blk-pci,drive=d,serial=scratch";

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn play(out: &File, names: &[&str]) {
    std::fs::write(out.beside("scenes"), names.join(" ")).unwrap();
    let mut guest = Command::new("sh");
    guest.arg(shared("recording/guest.sh"));
    guest.args(
        ["target/guest/kernel", "target/guest/busybox/bin/busybox", "tests/fixtures/recording/guest-job.sh"]
            .map(project),
    );
    guest.arg(out.folder.path()).envs([
        ("WORKLOAD", "causes"),
        ("MODULES", "virtio_blk"),
        ("QEMU_ARGS", DISK),
        ("LIMIT", "300"),
    ]);
    guest.output().unwrap();
}

/// Checks what the recorder wrote. A busy host stalls the guest, so which finding comes first is not checked here: the
/// stored recordings of these scenes are graded in `explaining::recorded`, and `benches/run` plays live scenes.
fn check(out: &File, name: &str) {
    let file = File::new(std::fs::read(out.beside(&format!("{name}.data"))).expect(name));
    let info = file.json("info trace");
    let perf = |words: &str| output_of(Command::new("perf").args(words.split(' ')).arg("-i").arg(&file.path));
    let functions = || file.ok("stacks trace --of wall --format folded", &[]);
    let shows_the_lock = || {
        assert!(functions().contains("lookup_session"), "{name}");
        let wakers = file.ok("stacks trace --of wakers --filter server --format folded", &[]);
        assert!(wakers.contains("flush_cache"), "{name}: {wakers}");
    };
    match name {
        "flight" => {
            let marks = file.rows("mark list trace");
            let text = marks[0]["text"].as_str().unwrap();
            assert!(text.contains("ready > 50ms") && text.contains("audio"), "{text}");
        }
        "killed" => {
            assert_eq!(info["problems"][0]["kind"], "truncated");
            assert!(!file.rows("threads trace --filter audio").is_empty());
        }
        "paranoid" | "yama" | "yama-admin" | "everyone" | "hidepid" => {
            assert_eq!(info["coverage"]["has_sampled_states"], name != "yama", "{name}");
            let log = std::fs::read_to_string(out.beside(&format!("{name}.log"))).unwrap();
            assert_eq!(log.contains("perf_event_paranoid"), name != "yama", "{name}: {log}");
            let answer = file.ok("explain trace", &[]).split_whitespace().collect::<Vec<_>>().join(" ");
            let wanted: &[&str] = match name {
                "paranoid" => &["A deadlock", "state.lock", "pipe"],
                "everyone" => &["A deadlock", "take_both"],
                "hidepid" => &["for a lock on /lowered/state.lock."],
                _ => &["not allowed to read the calls", "ptrace_scope"],
            };
            assert!(wanted.iter().all(|words| answer.contains(words)), "{name}: {answer}");
        }
        "attached" | "contained" => shows_the_lock(),
        "cgroup" => {
            assert!(file.rows("threads trace --filter sleep").is_empty(), "it has another cgroup's process");
            shows_the_lock();
        }
        "switching" => {
            let switches = perf("script -G").matches("sched:sched_switch:").count();
            assert_eq!(json!(switches), info["switches"]);
            let round_trips = 20_000;
            assert!(switches >= 2 * round_trips, "only {switches} switches");
            assert!(file.ok("info trace", &[]).contains("have stacks"), "every switch has a stack");
        }
        "own-disk" => assert!(!file.rows("disk trace").is_empty()),
        "bystander" => assert!(file.rows("disk trace").is_empty(), "it has another process's requests"),
        "command" => {
            let others = file.rows("threads trace --filter sleep");
            assert!(others.is_empty(), "it has a process that was not asked for");
            shows_the_lock();
        }
        _ => {
            let switches = perf("script -G").matches("sched:sched_switch:").count();
            assert_eq!(json!(switches), info["switches"], "{name}");
            assert!(perf("sched timehist").contains("server["), "{name}");
            assert!(perf("script --show-cgroup-events").contains(" /service"), "{name}");
            let functions = functions();
            for function in planted(name).map_or(&[][..], |(_, functions)| functions) {
                assert!(functions.contains(function), "{name}: {function}");
            }
        }
    }
}

#[test]
#[ignore = "needs ../shared, qemu and .ci/guest"]
fn privileged_recordings_are_whole_and_name_their_functions_on_a_machine_without_their_binaries() {
    let out = File::new("");
    output_of(Command::new("strip").arg(RUNLANE).arg("-o").arg(out.beside("runlane")));
    let flags = ["-O1", "-fno-omit-frame-pointer", "-pthread", "-static", "-o"];
    output_of(Command::new("cc").args(flags).arg(out.beside("story")).arg(shared("recording/story.c")));
    let waits = project("tests/fixtures/recording/waits.c");
    output_of(Command::new("cc").args(flags).arg(out.beside("waits")).arg(waits));
    let names = [&SCENES[..], &OTHERS, &RESTRICTED].concat();
    play(&out, &names);
    for name in names {
        check(&out, name);
    }
}
