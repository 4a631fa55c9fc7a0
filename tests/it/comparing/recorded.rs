//! Real runs of one service, before and after its janitor got slower.

use std::process::Command;

use crate::harness::{File, RUNLANE, project, shared, shared_answers};

fn scenes(extension: &str) -> File {
    let file = File::new("");
    for name in ["before", "before-again", "after"] {
        std::fs::copy(shared(&format!("causes/{name}.{extension}")), file.beside(&format!("{name}.dat")))
            .unwrap();
    }
    file
}

#[test]
#[ignore = "needs ../shared"]
fn after_leads_with_the_servers_wait_for_the_lock_and_a_second_run_has_no_change() {
    for extension in ["dat", "data.zst"] {
        let file = scenes(extension);
        let symbols = format!("--symbols {}", shared("causes/symbols").display());
        let truth = &shared_answers("causes/truth.json")[&format!("after.{extension}")];
        for before in ["before", "before-again"] {
            let first = &file.significant(&format!("{before}.dat after.dat {symbols}"))[0];
            assert!(first["direction"] == "worse" && first["cause"] == "lock", "{first}");
            assert_eq!(first["after_case"]["tid"], truth["victim_tid"]);
            assert_eq!(
                first["functions"].to_string().contains("expire_sessions"),
                extension == "data.zst",
                "{first}"
            );
        }
        for pair in ["before.dat before-again.dat", "before-again.dat before.dat"] {
            for symbols in ["", &symbols] {
                assert_eq!(
                    file.significant(&format!("{pair} {symbols}")),
                    [(); 0].map(serde_json::Value::from),
                    "{extension}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn no_trace_differs_from_itself() {
    let causes = shared_answers("causes/truth.json").into_iter().map(|(name, _)| format!("causes/{name}"));
    let others = shared_answers("expected.json")
        .into_iter()
        .map(|(name, _)| name)
        .filter(|name| !name.starts_with("large"));
    for name in causes.chain(others).filter(|name| shared(name).is_file()) {
        assert_eq!(
            File::copy_of(&shared(&name)).json("compare trace trace")["changes"],
            serde_json::json!([]),
            "{name}"
        );
    }
}

#[cfg(unix)]
#[test]
#[ignore = "needs ../shared"]
fn the_guides_lines_for_ci_pass_before_and_fail_after() {
    let guide = std::fs::read_to_string(project("docs/guide.md")).unwrap();
    let lines = guide
        .split("```sh\n")
        .skip(1)
        .map(|block| block.split("```").next().unwrap())
        .find(|block| block.contains("--save-cut"))
        .unwrap();
    let folder = std::path::Path::new(RUNLANE).parent().unwrap().display();
    for (run, code) in [("before-again.dat", 0), ("after.dat", 3)] {
        let file = scenes("dat");
        std::fs::rename(file.beside(run), file.beside("trace.dat")).unwrap();
        let mut job = Command::new("sh");
        job.args(["-ec", &format!("PATH='{folder}':$PATH\n{lines}")]).current_dir(file.folder.path());
        assert_eq!(job.output().unwrap().status.code(), Some(code), "{run}");
        assert_eq!(file.beside("stall.dat").exists(), code == 3);
        assert_eq!(std::fs::read_to_string(file.beside("report.md")).unwrap().contains("janitor"), code == 3);
    }
    let file = scenes("dat");
    file.ok("check before.dat --fail-if", &["slice:request > 50ms"]);
    file.fails(3, "check after.dat --fail-if", &["slice:request > 50ms"]);
}
