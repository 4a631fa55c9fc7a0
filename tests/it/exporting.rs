//! Where an export goes, and what its name makes of it.

use std::fs;
use std::process::Stdio;

use crate::harness::File;
use crate::support::samples::ping_pong;
use crate::support::text;

fn trace() -> File {
    File::new(text::write(&ping_pong(5), text::Style::Keyed))
}

#[test]
fn the_file_on_standard_input_is_never_replaced() {
    let file = trace();
    let original = file.bytes();
    let (from_pipe, mut feeder) = std::io::pipe().unwrap();
    std::io::Write::write_all(&mut feeder, &original[..]).unwrap();
    drop(feeder);
    for input in [Stdio::from(fs::File::open(&file.path).unwrap()), from_pipe.into()] {
        let output = file.command("export - --to 100us -o trace --force", &[]).stdin(input).output().unwrap();
        assert!(String::from_utf8(output.stderr).unwrap().contains("the trace itself"));
        assert_eq!((output.status.code(), file.bytes()), (Some(1), original.clone()));
    }
}

#[test]
fn a_dash_is_standard_output() {
    let file = trace();
    file.ok("export trace -o cut", &[]);
    assert_eq!(file.ok("export trace -o -", &[]).into_bytes(), fs::read(file.beside("cut")).unwrap());
    assert!(file.ok("export trace -o - --format csv", &[]).starts_with("tid,pid,"));
    assert_eq!(file.names_in_folder(), ["cut", "trace"]);

    let original = file.bytes();
    let appending = fs::File::options().append(true).open(&file.path).unwrap();
    let output = file.command("export trace -o -", &[]).stdout(appending).output().unwrap();
    assert_eq!((output.status.code(), file.bytes()), (Some(1), original));
}

#[cfg(target_os = "linux")]
#[test]
fn a_log_behind_a_descriptor_is_appended_to() {
    let file = trace();
    let csv = file.ok("export trace -o - --format csv", &[]);
    for redirected in ["/dev/stdout >>log", "/dev/fd/3 3>>log", "/proc/self/fd/1 >>log", "/dev/stderr 2>>log"]
    {
        fs::write(file.beside("log"), "earlier\n").unwrap();
        let script = format!("\"$0\" export trace --format csv --force -o {redirected}");
        let mut shell = std::process::Command::new("sh");
        assert!(
            shell
                .args(["-c", &script, crate::harness::RUNLANE])
                .current_dir(&file.folder)
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(
            fs::read_to_string(file.beside("log")).unwrap(),
            format!("earlier\n{csv}"),
            "{redirected}"
        );
    }
}

#[test]
fn an_export_is_packed_as_it_is_named() {
    let file = trace();
    let signatures: [(&str, &[u8], &str); 7] = [
        ("cut.txt.zip", b"PK\x03\x04", "text"),
        ("cut.GZ", b"\x1f\x8b", "text"),
        ("cut.pftrace.zst", b"\x28\xb5\x2f\xfd", "perfetto"),
        ("cut.xz", b"\xfd7zXZ", "text"),
        ("cut.bz2", b"BZh", "text"),
        ("cut.txt.tar", b"cut.txt\0", "text"),
        ("cut.pb.tar.gz", b"\x1f\x8b", "perfetto"),
    ];
    for (name, signature, format) in signatures {
        file.ok("export trace --from 100us -o", &[name]);
        assert!(fs::read(file.beside(name)).unwrap().starts_with(signature), "{name}");
        let info = file.json(&format!("info {name}"));
        assert!(info["format"] == format && info["switches"] == 16, "{name}");
    }
    file.ok("export trace -o rows.csv.zst", &[]);
    assert!(
        zstd::decode_all(fs::File::open(file.beside("rows.csv.zst")).unwrap()).unwrap().starts_with(b"tid,")
    );
}

#[test]
fn a_name_that_promises_something_else_is_refused() {
    let file = trace();
    for (name, reason) in
        [("x.svg", "snapshot"), ("x.xlsx", ".csv"), ("x.etl.zip", "only an ETL"), ("x.7z", ".7z")]
    {
        assert!(file.fails(1, "export trace -o", &[name]).contains(reason), "{name}");
    }
    assert_eq!(file.names_in_folder(), ["trace"]);
}

#[test]
fn a_filter_applies_to_tables_and_is_refused_for_traces() {
    let file = trace();
    let rows = file.rows("export trace -o - --filter pong");
    assert!(rows.iter().all(|row| row["tid"] == 12));
    assert_eq!(rows.iter().filter(|row| row["state"] == "running").count(), 5);
    for name in ["cut", "cut.pftrace"] {
        assert!(file.fails(1, "export trace --filter pong -o", &[name]).contains("needs CSV or JSON"));
    }
}
