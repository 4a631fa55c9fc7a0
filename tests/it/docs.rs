//! The generated parts of the docs are current. `UPDATE_DOCS=1 cargo test docs::` writes them anew.

use std::fs;

use runlane::ui::{App, Colours, Options, SnapshotFormat, Theme, key_table};
use runlane_symbols::SymbolSources;

use crate::harness::{File, project, shared};

fn check(path: &str, content: &str) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(project(path), content).unwrap();
    }
    assert!(
        fs::read_to_string(project(path)).unwrap().replace('\r', "") == content,
        "{path} is stale; run `UPDATE_DOCS=1 cargo test docs::`"
    );
}

#[test]
fn the_key_table_comes_from_the_key_map() {
    let page = fs::read_to_string(project("docs/keys.md")).unwrap().replace('\r', "");
    let (before, rest) = page.split_once("| | Keys |").unwrap();
    check("docs/keys.md", &format!("{before}{}\n{}", key_table(), rest.split_once("\n\n").unwrap().1));
}

#[test]
fn the_answer_in_the_readme_is_that_of_a_real_recording() {
    let readme = fs::read_to_string(project("README.md")).unwrap();
    let example = readme.split("```").nth(1).unwrap().trim();
    let answer =
        File::copy_of(&project("tests/fixtures/commands/python-child.data.zst")).ok("explain trace", &[]);
    let shown: Vec<&str> = example.lines().skip(1).filter(|line| line.trim() != "…").collect();
    assert!(shown.len() > 8 && shown.iter().all(|line| answer.contains(line)), "{answer}");
}

/// The keys are the ones that docs/guide.md gives.
#[test]
fn the_screenshots_come_from_the_renderer() {
    let shots = [
        ("hero", "shop", (132, 30), false, ""),
        ("evidence", "shop", (120, 32), false, "Enter"),
        ("starved", "shop", (120, 30), false, "j Enter"),
        ("slow-code", "shop", (120, 32), true, "j j Enter"),
        ("chain", "demo", (120, 32), false, "Esc Backspace / consumer Enter : 1.3s Enter W"),
    ];
    for (name, trace, size, light, keys) in shots {
        let path = project(&format!("assets/{trace}.pftrace"));
        let theme = Theme { light, ..Theme::default() };
        let mut viewer = App::open(Options { theme, read_only: true, ..Options::new(&path) }, size);
        viewer.press(keys).unwrap();
        check(&format!("screenshots/{name}.svg"), &SnapshotFormat::Svg.render(&viewer.frame(), theme));
    }
}

/// The first screen, then a selection in a finding. `cat` shows each snapshot.
#[test]
fn the_demo_looks_as_it_did_when_it_was_last_looked_at() {
    let themes = [
        ("dark", Theme::default()),
        ("light", Theme { light: true, ..Theme::default() }),
        ("no-colour", Theme { colours: Colours::None, ..Theme::default() }),
    ];
    for (name, theme) in themes {
        for (width, height) in [(80, 24), (200, 60)] {
            let file = File::demo();
            let mut viewer = App::open(Options { theme, ..Options::new(&file.path) }, (width, height));
            let screens = ["", "Esc / audio Enter ! v ."].map(|keys| {
                viewer.press(keys).unwrap();
                SnapshotFormat::Ansi.render(&viewer.frame(), theme)
            });
            insta::assert_snapshot!(format!("{width}x{height}-{name}"), screens.concat());
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_screenshots_of_a_comparison_come_from_the_renderer() {
    for (name, extension, keys) in [("compare", "dat", ""), ("difference", "data.zst", "Tab")] {
        let options = |scene: &str| Options {
            symbols: SymbolSources { folders: vec![shared("causes/symbols")], ..SymbolSources::default() },
            read_only: true,
            ..Options::new(&shared(&format!("causes/{scene}.{extension}")))
        };
        let mut viewer = App::open(options("before"), (120, 42));
        viewer.compare(Some(options("after")), None);
        viewer.press(keys).unwrap();
        check(
            &format!("screenshots/{name}.svg"),
            &SnapshotFormat::Svg.render(&viewer.frame(), Theme::default()),
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_screenshots_of_other_recordings_come_from_the_renderer() {
    let shots = [
        ("wait", "lock.data.zst", (120, 32), "Esc Backspace / causes Enter Tab Tab ↓ ↓ Enter"),
        ("flames", "lock.data.zst", (120, 32), "Esc Backspace / server Enter F o o f lookup Enter Esc"),
        ("tracks", "disk.dat", (120, 28), "Enter"),
    ];
    for (name, trace, size, keys) in shots {
        let symbols = SymbolSources { folders: vec![shared("causes/symbols")], ..SymbolSources::default() };
        let mut viewer = App::open(
            Options { symbols, read_only: true, ..Options::new(&shared("causes").join(trace)) },
            size,
        );
        viewer.press(keys).unwrap();
        check(
            &format!("screenshots/{name}.svg"),
            &SnapshotFormat::Svg.render(&viewer.frame(), Theme::default()),
        );
    }
}

fn check_examples(file: &File, subcommand: &str) {
    let help = file.ok(&format!("{subcommand} --help"), &[]);
    let examples = help.split_once("\nExample").unwrap_or_default().1;
    assert!(examples.contains(&format!("runlane{subcommand}")), "{help}");
    let listed =
        help.split_once("Commands:\n").unwrap_or_default().1.lines().take_while(|line| !line.is_empty());
    for name in listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()) {
        if !["", "help"].contains(&name) {
            check_examples(file, &format!("{subcommand} {name}"));
        }
    }
}

#[test]
fn every_subcommand_has_an_example_in_its_help() {
    check_examples(&File::new(""), "");
}
