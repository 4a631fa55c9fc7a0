//! The host and the wall-clock time, by which the findings of many machines make one table.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{File, project, shared};

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

#[test]
fn a_trace_that_names_no_host_has_null() {
    let answer = File::demo().json("explain trace");
    assert_eq!(answer.get("host"), Some(&Value::Null));
}

#[test]
#[ignore = "needs ../shared, perf and trace-cmd"]
fn the_host_is_the_one_that_each_formats_own_tool_reads() {
    let file = File::new(zstd::decode_all(fs::File::open(shared("causes/lock.data.zst")).unwrap()).unwrap());
    let header =
        output_of(Command::new("perf").args(["report", "--header-only", "-f", "-i"]).arg(&file.path));
    let host = header.lines().find_map(|line| line.strip_prefix("# hostname : ")).unwrap();
    assert_eq!(file.json("explain trace")["host"], host);
    file.ok("export trace --from 0.1s --to 0.2s -o cut.data", &[]);
    assert_eq!(file.json("info cut.data")["host"], host);

    let file = File::copy_of(&shared("causes/lock.dat"));
    let options = output_of(Command::new("trace-cmd").args(["dump", "--options", "-i"]).arg(&file.path));
    let uname = options.lines().find(|line| line.starts_with("Linux ")).unwrap();
    assert_eq!(file.json("explain trace")["host"], uname.split(' ').nth(1).unwrap());

    let file = File::copy_of(&shared("etl/net.4.5.2.x64.etl"));
    let script = "import sys; from dissect.etl import ETL
headers = (event.header for buffer in ETL(open(sys.argv[1], 'rb')).buffers() for event in buffer)
config = next(header for header in headers if getattr(header, 'group', 0) == 11 and header.opcode == 10)
print(bytes(config.payload)[20:532].decode('utf-16-le').partition(chr(0))[0])";
    let name = output_of(Command::new("python3").args(["-c", script]).arg(&file.path));
    assert_eq!(file.json("explain trace")["host"], name.trim());
}

#[test]
#[ignore = "needs DuckDB for Python"]
fn the_query_in_the_docs_sums_the_findings_of_several_recordings() {
    let file = File::studio();
    let began = jiff::Timestamp::now().as_second();
    file.script(
        "mkdir findings
         for seconds in 0.3 0.5 0; do
           runlane record --force -o trace -- sleep $seconds
           runlane explain trace --format json >findings/$seconds.json
         done",
    );
    let ended = jiff::Timestamp::now().as_second();
    let slept: u64 = ["0.3", "0.5"]
        .map(|name| fs::read(file.beside(&format!("findings/{name}.json"))).unwrap())
        .map(|bytes| {
            serde_json::from_slice::<Value>(&bytes).unwrap()["findings"][0]["cost_ns"].as_u64().unwrap()
        })
        .iter()
        .sum();

    let page = fs::read_to_string(project("docs/on-call.md")).unwrap();
    let query = page.split("```sql").nth(1).unwrap().split("```").next().unwrap();
    let script = "import duckdb, json, sys
print(json.dumps(duckdb.sql(sys.argv[1]).fetchall(), default=lambda time: time.isoformat() + 'Z'))";
    let rows = output_of(Command::new("python3").args(["-c", script, query]).current_dir(file.folder.path()));
    let first = &serde_json::from_str::<Value>(&rows).unwrap()[0];
    let host = output_of(Command::new("uname").arg("-n"));
    assert_eq!(json!([first[0], first[1], first[2]]), json!(["sleep", "sleep", [host.trim()]]), "{rows}");
    assert_eq!((first[3].as_f64().unwrap() * 1e9).round() as u64, slept);
    let first_seen: jiff::Timestamp = first[4].as_str().unwrap().parse().unwrap();
    assert!((began..=ended).contains(&first_seen.as_second()), "{rows}");
}
