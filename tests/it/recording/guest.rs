//! Recording with privilege, in an emulated machine. `.ci/guest` fetches its kernel.

use std::process::Command;

use serde_json::{Value, json};

use crate::explaining::recorded::planted;
use crate::harness::{File, RUNLANE, project, shared};

const SCENES: [&str; 9] =
    ["lock", "inversion", "throttle", "disk", "irq", "affinity", "overload", "compute", "healthy"];
const OTHERS: [&str; 7] = ["flight", "command", "attached", "killed", "contained", "own-disk", "bystander"];
/// The host can stall the emulator, which is then a real stall in the guest. A scene that shows another is played again.
const TAKES: usize = 4;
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
    // One that hangs leaves no recordings, and is played again too.
    guest.output().unwrap();
}

/// The tids that the workload itself gives for a role.
fn cast(log: &str, role: &str) -> Vec<Value> {
    log.lines()
        .filter_map(|line| line.strip_prefix(role)?.split('\t').nth(1)?.parse::<u32>().ok())
        .map(Value::from)
        .collect()
}

fn check_scene(file: &File, log: &str, scene: &str) -> Result<(), String> {
    let findings = file.json("explain trace")["findings"].clone();
    let first = &findings[0];
    let culprits = cast(log, "culprit");
    let holds = match planted(scene) {
        None => findings == json!([]),
        Some((cause, functions)) => {
            first["cause"] == cause
                && (cast(log, "victim").contains(&first["tid"])
                    || culprits.len() > 1 && culprits.contains(&first["tid"]))
                && (culprits.is_empty() || culprits.contains(&first["culprit"]["tid"]))
                && functions
                    .iter()
                    .all(|function| first["functions"].as_array().unwrap().contains(&json!(function)))
        }
    };
    if holds { Ok(()) } else { Err(file.ok("explain trace", &[])) }
}

fn check(out: &File, name: &str) -> Result<(), String> {
    let file =
        File::new(std::fs::read(out.beside(&format!("{name}.data"))).map_err(|error| error.to_string())?);
    let log = std::fs::read_to_string(out.beside(&format!("{name}.log"))).unwrap_or_default();
    let info = file.json("info trace");
    let perf = |words: &str| output_of(Command::new("perf").args(words.split(' ')).arg("-i").arg(&file.path));
    let first = || {
        file.json(&format!("explain trace{}", if name == "flight" { " --mark 1" } else { "" }))["findings"][0]
            .clone()
    };
    let holds = match name {
        "flight" => {
            json!([first()["cause"], first()["name"], first()["culprit"]["name"]])
                == json!(["starved", "audio", "hog"])
        }
        "killed" => {
            info["problems"][0]["kind"] == "truncated" && file.ok("explain trace", &[]).contains("audio")
        }
        "attached" => first()["cause"] == "lock",
        "contained" => first()["cause"] == "lock" && first()["culprit"]["tid"].is_u64(),
        "own-disk" => first()["cause"] == "disk" && !file.rows("disk trace").is_empty(),
        "bystander" => {
            assert!(file.rows("disk trace").is_empty(), "it has another process's requests");
            true
        }
        "command" => {
            assert!(
                file.rows("threads trace --filter sleep").is_empty(),
                "it has a process that was not asked for"
            );
            return check_scene(&file, &log, "lock");
        }
        _ => {
            assert_eq!(
                json!(perf("script -G").matches("sched:sched_switch:").count()),
                info["switches"],
                "{name}"
            );
            assert!(
                perf("sched timehist").contains("server[")
                    && perf("script --show-cgroup-events").contains(" /service"),
                "{name}"
            );
            return check_scene(&file, &log, name);
        }
    };
    if holds { Ok(()) } else { Err(format!("{log}\n{}", file.ok("explain trace", &[]))) }
}

#[test]
#[ignore = "needs ../shared, qemu and .ci/guest"]
fn each_scene_leads_to_its_planted_cause_on_a_machine_without_its_binaries() {
    let out = File::new("");
    output_of(Command::new("strip").arg(RUNLANE).arg("-o").arg(out.beside("runlane")));
    let flags = ["-O1", "-fno-omit-frame-pointer", "-pthread", "-static", "-o"];
    output_of(Command::new("cc").args(flags).arg(out.beside("story")).arg(shared("recording/story.c")));
    let mut left: Vec<(&str, String)> =
        SCENES.iter().chain(&OTHERS).map(|&name| (name, String::new())).collect();
    for take in 1..=TAKES {
        play(&out, &left.iter().map(|&(name, _)| name).collect::<Vec<_>>());
        left = left.into_iter().filter_map(|(name, _)| Some((name, check(&out, name).err()?))).collect();
        if left.is_empty() {
            return;
        }
        println!("take {take}: {left:#?}");
    }
    panic!("{left:#?}");
}
