//! What is a change, and what is noise.

use serde_json::json;

use super::gist;
use super::service::{JOB, PARTS, Service, USUAL};
use crate::harness::File;
use crate::support::profile::{Profile, USER};
use crate::support::{elf, perfetto, stacks};

const PAIRS: u64 = 200;

#[test]
fn runs_that_do_not_differ_seldom_have_a_change() {
    let first_change = |seed: u64| {
        let found = File::pair(USUAL.text(2 * seed), USUAL.text(2 * seed + 1)).significant("trace after");
        found.first().map(|first| format!("{seed}: {} {}", first["summary"], first["p_value"]))
    };
    let alarms: Vec<String> = (0..PAIRS).filter_map(first_change).collect();
    println!("{} of {PAIRS} pairs had a change", alarms.len());
    assert!(alarms.len() as u64 <= PAIRS / 20, "{alarms:#?}");
}

#[test]
fn a_slice_that_is_30_percent_slower_nearly_always_leads() {
    let miss = |seed: u64| {
        let name = [PARTS[0].0, PARTS[1].0, PARTS[2].0, JOB][seed as usize % 4];
        let found = File::pair(USUAL.text(2 * seed), Service::slower(name, 1.3).text(2 * seed + 1))
            .significant("trace after");
        let first = found.first().map(gist).unwrap_or_default();
        (!first.starts_with(&format!("worse slice {name}"))).then(|| format!("{seed}, {name}: {first}"))
    };
    let missed: Vec<String> = (0..PAIRS).filter_map(miss).collect();
    println!("{} of {PAIRS} pairs did not lead with it: {missed:?}", missed.len());
    assert!(missed.len() as u64 <= PAIRS / 10, "{missed:?}");
}

#[test]
fn figures_are_those_of_the_other_reports_across_formats() {
    let after = Service::slower("query", 2.0).script(2);
    let file = File::pair(USUAL.text(1), perfetto::write(&after, true));
    let first = &file.significant("trace after")[0];
    let [before, after] =
        ["trace", "after"].map(|name| file.rows(&format!("slices {name} --by name --name query")).remove(0));
    assert_eq!(gist(first), "worse slice query median");
    assert_eq!(
        json!([first["before"], first["after"], first["before_count"], first["after_count"], first["cause"]]),
        json!([before["p50_ns"], after["p50_ns"], before["count"], after["count"], "compute"])
    );
    assert_eq!(gist(&file.significant("after trace")[0]), "better slice query median");
    assert!(file.significant("trace after --filter worker").is_empty());
    assert!(file.fails(1, "compare trace after --filter nobody", &[]).contains("no thread matches"));
    let tid = &first["before_case"]["tid"];
    assert_eq!(gist(&file.significant(&format!("trace after --tid {tid}"))[0]), "worse slice query median");
}

#[test]
fn a_few_stalls_are_told_by_the_whole_request_and_one_is_no_news() {
    let with = |stalls: u64| {
        File::pair(USUAL.text(1), Service { stalls, ..USUAL }.text(2)).significant("trace after")
    };
    let first = &with(3)[0];
    assert_eq!((gist(first), &first["cause"]), ("worse slice request slowest".to_owned(), &json!("sleep")));
    assert!(with(1).is_empty());
}

#[test]
fn worse_comes_before_better_and_what_appeared_and_vanished() {
    let before = Service { hog: Some("old"), ..Service::slower(JOB, 2.0) };
    let after = Service { hog: Some("new"), ..Service::slower("parse", 1.6) };
    let found: Vec<String> =
        File::pair(before.text(1), after.text(2)).significant("trace after").iter().map(gist).collect();
    let place = |wanted: &str| {
        found.iter().position(|gist| gist == wanted).unwrap_or_else(|| panic!("{wanted}: {found:?}"))
    };
    let wanted = [
        "worse slice parse median",
        "better slice job * median",
        "appeared threads new running",
        "vanished threads old running",
    ];
    assert!(wanted.map(place).is_sorted(), "{found:?}");
}

#[test]
fn everything_twice_as_slow_is_not_put_down_to_the_machine() {
    let file = File::pair(USUAL.text(1), Service { speed: 2.0, ..USUAL }.text(2));
    assert!(gist(&file.significant("trace after")[0]).starts_with("worse slice"));
}

/// A second of samples, of which `parse` has so many in ten and `lookup` the rest. The build has its functions in this order.
fn profile(file: &File, name: &str, functions: [&str; 3], parsing: u64) -> Vec<u8> {
    let id = [functions[1].as_bytes()[0]; 20];
    let path = format!("/opt/{name}/server");
    std::fs::create_dir_all(file.beside(&format!("opt/{name}"))).unwrap();
    std::fs::write(file.beside(&path[1..]), elf::write(id, &functions)).unwrap();
    let mapped = Profile::default().named(stacks::SERVER, "server").map(
        0,
        100,
        [stacks::BASE + elf::CODE_AT, 0x1000, elf::CODE_AT],
        &path,
        Some(id),
    );
    let address = |name: &str| {
        stacks::BASE + elf::within(functions.iter().position(|own| own.starts_with(name)).unwrap() as u64)
    };
    let sample = |profile: Profile, number: u64| {
        let leaf = address(if number % 10 < parsing { "parse" } else { "lookup" });
        profile.sample(10 * number, stacks::SERVER, &[USER, leaf, address("main")])
    };
    (0..20_000).fold(mapped, sample).bytes(false)
}

pub fn two_builds() -> File {
    let file = File::new("");
    std::fs::write(&file.path, profile(&file, "old", ["main", "parse", "lookup"], 2)).unwrap();
    std::fs::write(file.beside("after"), profile(&file, "new", ["main", "lookup", "parse.isra.0"], 6))
        .unwrap();
    file
}

#[test]
fn functions_are_matched_by_name_across_builds_and_by_module_without_symbols() {
    let file = two_builds();
    let found = file.significant("trace after --symbols .");
    assert_eq!(
        found.iter().map(gist).collect::<Vec<_>>(),
        ["worse function parse running", "better function lookup running"]
    );
    let tenths = |key: &str| (found[0][key].as_f64().unwrap() / 1e8).round();
    assert_eq!((tenths("before"), tenths("after"), &found[0]["functions"]), (2.0, 6.0, &json!(["parse"])));
    std::fs::remove_file(file.beside("opt/old/server")).unwrap();
    assert!(file.significant("trace after --symbols .").is_empty());
}

#[test]
fn two_marked_ranges_of_one_trace() {
    let mut script = USUAL.script(1);
    let later = Service::slower("render", 2.0).script(1);
    script.steps.extend(later.steps.into_iter().map(|(time, cpu, step)| (time + 3_000_000_000, cpu, step)));
    script.names.extend(later.names);
    let file = File::new(perfetto::write(&script, false));
    file.ok("mark add trace --at 0s --to 900ms calm", &[]);
    file.ok("mark add trace --at 3s --to 4s slow", &[]);
    file.ok("mark add trace --at 3s instant", &[]);
    let marked = file.bytes();
    assert_eq!(gist(&file.significant("trace --marks 1,2")[0]), "worse slice render median");
    assert!(file.ok("compare trace --marks 1,2", &[]).starts_with("From mark 1 (900 ms) to mark 2 (1.00 s)"));
    assert!(file.fails(1, "compare trace --marks 1,3", &[]).contains("on an instant"));
    assert!(file.fails(2, "compare trace", &[]).contains("--marks ID,ID"));
    assert!(file.bytes() == marked);
}

#[test]
fn names_stay_text() {
    let file = File::pair(USUAL.text(1), Service { hog: Some("=[x](y)\x1b[1m"), ..USUAL }.text(2));
    let [table, csv, markdown] =
        ["table", "csv", "markdown"].map(|format| file.ok("compare trace after --format", &[format]));
    assert!(table.contains("=[x](y)\\x1b[*m") && !table.contains('\x1b'), "{table}");
    assert!(csv.contains("appeared,'=[x](y)"), "{csv}");
    assert!(
        markdown.contains("`=[x](y)") && markdown.contains("    runlane compare ./trace ./after --view"),
        "{markdown}"
    );
}
