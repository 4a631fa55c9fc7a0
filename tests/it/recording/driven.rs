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

#[test]
fn wpr_is_started_with_our_profile_and_stopped_whatever_the_command_does() {
    let file =
        with_stand_in("wpr", r#"case $1 in -start) cp "${2%!*}" profile ;; -stop) cp recorded "$2" ;; esac"#);
    let (code, printed, messages) =
        file.shell("runlane record --wpr -- sh -c 'echo command >>calls; exit 4'");
    assert!(code == 4 && printed.is_empty() && messages.contains("expire_carts"), "{messages}");
    assert_eq!(file.shell("runlane record --wpr --keep 5s -- no-such-program").0, 127);
    let calls = calls(&file);
    assert!(
        calls[0].starts_with("-start ")
            && calls[0].ends_with("runlane.wprp!Runlane -filemode")
            && calls[3].ends_with("!Runlane"),
        "{calls:?}"
    );
    assert_eq!([&calls[1], &calls[2], &calls[4]], ["command", "-stop runlane.etl", "-cancel"]);
    let profile = std::fs::read_to_string(file.beside("profile")).unwrap();
    let profile = roxmltree::Document::parse(&profile).unwrap();
    let ids: Vec<&str> = profile
        .descendants()
        .filter(|node| node.has_tag_name("Profile"))
        .filter_map(|node| node.attribute("Id"))
        .collect();
    assert_eq!(ids, ["Runlane.Verbose.File", "Runlane.Verbose.Memory"]);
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

const ADB: &str = r#"case $1:$2 in
  shell:perfetto*) cat >config; echo 4242 ;;
  shell:if*) [ -e asked ] || echo running; touch asked ;;
  pull:*) cp recorded "$3" ;;
esac"#;

#[test]
fn an_android_device_is_recorded_pulled_from_and_left_clean() {
    let file = with_stand_in("adb", ADB);
    let (code, printed, messages) = file.shell("runlane record --android --for 100ms");
    assert!(code == 0 && printed.is_empty() && messages.contains("expire_carts"), "{messages}");
    let path = "/data/misc/perfetto-traces/runlane-N.pftrace";
    let is_there = "shell if [ -d /proc/N ]; then echo running; fi";
    let wanted = [
        &format!("shell perfetto --background --txt -c - -o {path}"),
        "shell kill -TERM N || true",
        is_there,
        is_there,
        &format!("pull {path} runlane.pftrace"),
        &format!("shell rm -f {path}"),
    ];
    assert_eq!(calls(&file), wanted);
}

#[test]
#[ignore = "needs Perfetto's Python package"]
fn perfettos_own_schema_takes_our_config() {
    let script = "import sys; from google.protobuf import text_format; from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as schema\n\
        print(len(text_format.Parse(open(sys.argv[1]).read(), schema.TraceConfig()).data_sources))";
    let output = std::process::Command::new("python3")
        .args(["-c", script])
        .arg(project("crates/record/assets/android.pbtxt"))
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"4\n", "{output:?}");
}
