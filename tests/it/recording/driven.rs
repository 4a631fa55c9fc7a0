//! `wpr` and `adb`, played by scripts that note how they were called.

use crate::harness::{File, project};

/// With the demo as what was recorded.
fn with_stand_in(name: &str, script: &str) -> File {
    let file = File::studio();
    std::fs::copy(project("assets/shop.pftrace"), file.beside("recorded")).unwrap();
    std::fs::write(file.beside("script"), format!("#!/bin/sh\necho \"$*\" >>calls\n{script}")).unwrap();
    file.shell(&format!("install script {name}"));
    file
}

/// With `N` for each number.
fn calls(file: &File) -> Vec<String> {
    let general = |line: &str| runlane_analysis::pools::without_numbers(line).replace('*', "N");
    std::fs::read_to_string(file.beside("calls")).unwrap().lines().map(general).collect()
}

/// Only a later wpr than Server 2019's has `-skipPdbGen`. The merge takes a while, and shows its progress.
const WPR: &str = r#"case $1 in
  -start) cp "${2%!*}" profile ;;
  -help) [ -e old ] || echo '-skipPdbGen: no symbols for NGen images' ;;
  -stop)
    [ -e old ] && [ -n "$3" ] && { echo 'Invalid command line argument.'; exit 87; }
    echo '100% merged'; touch merging; while [ -e slow ]; do sleep 0.02; done; cp recorded "$2" ;;
esac"#;

#[test]
fn wpr_is_started_with_our_profile_and_stopped_whatever_the_command_does() {
    let file = with_stand_in("wpr", WPR);
    let (code, printed, messages) =
        file.shell("runlane record --wpr --provider '*Shop' -- sh -c 'echo command >>calls; exit 4'");
    assert!(code == 4 && printed.is_empty(), "{messages}");
    assert!(messages.contains("expire_carts") && messages.contains("100% merged"), "{messages}");
    let profile = std::fs::read_to_string(file.beside("profile")).unwrap();
    let (code, _, messages) = file.shell("runlane record --wpr --keep 5s --frequency 99 -- no-such-program");
    assert!(code == 127 && messages.contains("--keep") && messages.contains("--frequency"), "{messages}");
    let calls = calls(&file);
    assert!(
        calls[0].ends_with("runlane.wprp!Runlane -filemode") && calls[4].ends_with("!Runlane"),
        "{calls:?}"
    );
    assert_eq!([&calls[1], &calls[3], &calls[5]], ["command", "-stop runlane.etl -skipPdbGen", "-cancel"]);
    assert_eq!(calls.len(), 6);

    let profile = roxmltree::Document::parse(&profile).unwrap();
    let all = |node: roxmltree::Node, tag: &str, attribute: &str| -> Vec<String> {
        let tagged = node.descendants().filter(|node| node.has_tag_name(tag));
        tagged.filter_map(|node| node.attribute(attribute)).map(str::to_owned).collect()
    };
    assert_eq!(all(profile.root(), "Profile", "Id"), ["Runlane.Verbose.File", "Runlane.Verbose.Memory"]);
    for mode in profile.descendants().filter(|node| node.has_tag_name("Profile")) {
        assert_eq!(all(mode, "EventProviderId", "Value"), all(profile.root(), "EventProvider", "Id"));
    }
    let providers = all(profile.root(), "EventProvider", "Name");
    assert!(["Microsoft-Windows-Win32k", "*Shop"].iter().all(|name| providers.iter().any(|own| own == name)));
}

#[test]
fn an_old_wpr_is_given_no_flag_that_it_refuses() {
    let file = with_stand_in("wpr", WPR);
    assert_eq!(file.shell("touch old; runlane record --wpr -- true").0, 0);
}

#[test]
fn a_second_ctrl_c_does_not_stop_the_merge() {
    let file = with_stand_in("wpr", WPR);
    let (_, printed, messages) = file.shell(
        "touch slow; setsid runlane record --wpr -- true &
        until [ -e merging ]; do sleep 0.02; done; kill -TERM -$!; rm slow; wait $!; cmp recorded runlane.etl && echo whole",
    );
    assert_eq!(printed.trim(), "whole", "{messages}");
}

#[test]
fn the_recording_is_cancelled_if_runlane_is_killed() {
    let file = with_stand_in("wpr", WPR);
    file.shell(
        "setsid runlane record --wpr -- sh -c 'touch began; sleep 30' &
        until [ -e began ]; do sleep 0.02; done; kill -KILL -$!; timeout 20 sh -c 'until grep -q cancel calls; do sleep 0.02; done'",
    );
    assert_eq!(calls(&file)[1..], ["-cancel"]);
}

#[test]
fn a_recorder_that_refuses_is_quoted_and_nobody_elses_recording_is_cancelled() {
    let file = with_stand_in("wpr", "echo 'Access is denied.'; exit 5");
    let (code, _, messages) = file.shell("runlane record --wpr -- touch ran");
    assert!(
        code == 1 && messages.contains("Access is denied.") && messages.contains("elevated"),
        "{messages}"
    );
    assert!(calls(&file).len() == 1 && !file.beside("ran").exists());
    assert!(file.shell("PATH=. runlane record --android --for 1s").2.contains("platform tools"));
}

/// Runs the device's commands here, with `device` for its root.
const ADB: &str = r#"on_device() { echo "$1" | sed -E "s#/(data|sys|proc)/#$PWD/device/\1/#g"; }
mkdir -p device/data/local/tmp device/data/misc/perfetto-traces device/sys/kernel/tracing
case $1 in
  shell) sh -c "kill() { perfetto --stop; }; $(on_device "$2")" ;;
  push) cp "$2" "$(on_device "$3")" ;;
  pull) cp "$(on_device "$2")" "$3" ;;
esac"#;

/// Before Android 13, perfetto cannot wait for tracing to begin. It refuses a text config with a field that it does not
/// know, and its file is whole only once it has exited.
const PERFETTO: &str = r#"#!/bin/sh
begin() { sleep 0.3; echo 1 >device/sys/kernel/tracing/tracing_on; }
case "$*" in
  --help) [ -e old ] || echo '  --background-wait -D' ; exit 1 ;;
  --stop) [ -e stuck ] || { sleep 0.2; cp recorded device/data/misc/perfetto-traces/*; rm -r device/proc; } >/dev/null 2>&1 & exit ;;
  *--txt*) echo 'No field named "symbolize_ksyms" in proto FtraceConfig' >&2; exit 1 ;;
  --background-wait*) [ -e old ] && exit 1; begin ;;
  *) begin >/dev/null 2>&1 & ;;
esac
cat >config; mkdir -p device/proc/4242; echo perfetto >device/proc/4242/cmdline; echo partial >"$5"; echo 4242"#;

fn with_device() -> File {
    let file = with_stand_in("adb", ADB);
    std::fs::write(file.beside("script"), PERFETTO).unwrap();
    file.shell("install script perfetto");
    file
}

#[test]
fn an_android_device_is_tracing_before_the_command_starts_and_is_left_clean() {
    for release in ["new", "old"] {
        let file = with_device();
        let (code, printed, messages) = file.shell(&format!(
            "touch {release}; runlane record --android -- cat device/sys/kernel/tracing/tracing_on && find device/data -type f"
        ));
        assert!(
            code == 0 && printed == "1\n" && messages.contains("expire_carts"),
            "{release}: {printed} {messages}"
        );
    }
}

#[test]
#[ignore = "takes a minute"]
fn a_recording_that_the_device_has_not_finished_stays_there() {
    let file = with_device();
    let (code, _, messages) = file.shell("touch stuck; runlane record --android -- true");
    assert!(code == 1 && messages.contains("adb pull /data/misc/perfetto-traces/runlane-"), "{messages}");
    assert!(!file.beside("runlane.pftrace").exists());
    assert_eq!(file.shell("cat device/data/misc/perfetto-traces/*").1, "partial\n");
}

#[test]
#[ignore = "needs Perfetto's Python package"]
fn perfettos_own_schema_reads_our_config() {
    let script = "import sys; from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as schema\n\
        print(schema.TraceConfig.FromString(open(sys.argv[1], 'rb').read()))";
    let config_with = |flags: &str| {
        let file = with_device();
        file.shell(&format!("runlane record --android {flags} -- true"));
        let output = std::process::Command::new("python3")
            .args(["-c", script])
            .arg(file.beside("config"))
            .output()
            .unwrap();
        String::from_utf8(output.stdout).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let plain = config_with("");
    let wanted = [
        "buffers { size_kb: 131072 fill_policy: RING_BUFFER }",
        r#"atrace_apps: "*" compact_sched { enabled: true } symbolize_ksyms: true"#,
        r#"name: "android.surfaceflinger.frametimeline""#,
        "process_stats_config { scan_all_processes_on_start: true record_thread_names: true }",
        "write_into_file: true file_write_period_ms: 2500 max_file_size_bytes: 4294967296 flush_period_ms: 10000",
    ];
    assert!(wanted.iter().all(|text| plain.contains(text)) && !plain.contains("duration_ms"), "{plain}");
    let flight = config_with("--keep 5s --for 2s --frequency 200");
    let wanted = [
        "callstack_sampling { }",
        "timebase { frequency: 200 }",
        "duration_ms: 62000",
        "clear_period_ms: 2500",
    ];
    assert!(
        wanted.iter().all(|text| flight.contains(text)) && !flight.contains("write_into_file"),
        "{flight}"
    );
}
