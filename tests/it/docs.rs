//! The generated parts of the docs are current. `UPDATE_DOCS=1 cargo test docs::` writes them anew.

use std::fs;

use runlane::ui::{Options, SnapshotFormat, Theme, Viewer, key_table};

use crate::harness::{File, project};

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

/// The keys are the ones that docs/guide.md gives.
#[test]
fn the_screenshots_come_from_the_renderer() {
    let shots = [
        ("hero", (132, 26), false, "/ hog Enter p Esc ! p v . v m audio Space glitch Enter Esc , s s"),
        ("first-screen", (120, 32), false, ""),
        ("starved", (120, 22), false, "/ audio,hog Enter !"),
        ("chain", (120, 32), false, "/ consumer Enter : 1.3s Enter W P"),
        ("convoy", (120, 32), true, "/ convoy Enter : 700ms Enter W"),
    ];
    for (name, size, light, keys) in shots {
        let (file, theme) = (File::demo(), Theme { light, ..Theme::default() });
        fs::rename(&file.path, file.beside("demo.pftrace")).unwrap();
        let mut viewer = Viewer::open(
            Options { theme, is_demo: true, ..Options::new(&file.beside("demo.pftrace")) },
            size,
        );
        viewer.press(keys).unwrap();
        check(&format!("screenshots/{name}.svg"), &SnapshotFormat::Svg.render(&viewer.frame(), theme));
    }
}
