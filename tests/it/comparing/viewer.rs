//! Two panes as the sides of a comparison.

use runlane::ui::{App, Colours, Options, Theme};
use runlane_symbols::SymbolSources;

use super::changes::two_builds;
use super::service::{Service, USUAL};
use crate::harness::{File, expect, project};

fn viewer(file: &File, marks: Option<[u32; 2]>, size: (u16, u16)) -> App {
    let options = |name: &str| Options {
        theme: Theme { colours: Colours::None, ..Theme::default() },
        symbols: SymbolSources { folders: vec![file.folder.path().to_owned()], ..SymbolSources::default() },
        ..Options::new(&file.beside(name))
    };
    let mut viewer = App::open(options("trace"), size);
    viewer.compare(Some(options("after")), marks);
    viewer
}

/// For each pane, its scale and its cursor's column.
fn places(screen: &str) -> Vec<(String, usize)> {
    let scales = screen
        .lines()
        .filter(|line| line.ends_with("/cell"))
        .map(|line| line.rsplit("  ").next().unwrap().to_owned());
    let cursors = screen.lines().filter_map(|line| line.chars().position(|c| c == '▼'));
    scales.zip(cursors).collect()
}

#[track_caller]
fn assert_together(screen: &str, are_together: bool) {
    assert_eq!(places(screen)[0] == places(screen)[1], are_together, "{screen}");
}

fn stalled() -> File {
    File::pair(USUAL.text(1), Service { stalls: 3, ..USUAL }.text(2))
}

#[test]
fn it_opens_on_a_typical_case_of_the_worst_change_and_the_panes_scrub_together() {
    for size in [(140, 44), (80, 24)] {
        let file = stalled();
        let mut viewer = viewer(&file, None, size);
        assert_together(
            &expect(&mut viewer, "", &["before", "after", "worse 'request' on server", "the slowest 3 of"]),
            true,
        );
        for keys in ["L L", "w w", "d d d", "j Enter", "\\ s H", "B"] {
            assert_together(&expect(&mut viewer, keys, &[]), true);
        }
        assert_together(&expect(&mut viewer, "U w L", &["untied"]), false);
        assert_together(&expect(&mut viewer, "U", &["move together"]), true);
        assert_eq!(
            expect(&mut viewer, "/ worker Enter B", &["No significant change"])
                .matches("filter: worker")
                .count(),
            2
        );
        assert!(file.bytes() == USUAL.text(1) && file.names_in_folder() == ["after", "trace"]);
    }
}

#[test]
fn the_panes_line_up_on_a_mark_or_a_slice() {
    let file = stalled();
    file.ok("mark add trace --at 200ms go", &[]);
    file.ok("mark add after --id 7 --at 500ms go", &[]);
    let mut viewer = viewer(&file, None, (140, 44));
    expect(&mut viewer, "Esc Esc : 500ms Enter A", &["Lined up on mark 7"]);
    expect(&mut viewer, "\\ Esc Esc m here Enter", &["Saved into"]);
    assert_eq!(file.rows("mark list trace --filter here")[0]["at_ns"], 200_000_000);
    assert_eq!(File::copy_of(&file.beside("after")).mark_texts(), ["go"]);

    let start =
        |name: &str| file.rows(&format!("slices {name} --name request"))[30]["at_ns"].as_u64().unwrap();
    let keys =
        format!("Esc U : {}ns Enter \\ : {}ns Enter A", start("trace") + 900_000, start("after") + 500_000);
    expect(&mut viewer, &keys, &["Lined up on 'request'"]);
    expect(&mut viewer, "\\ m there Enter", &["Saved into"]);
    assert_eq!(file.rows("mark list trace --filter there")[0]["at_ns"], start("trace"));
}

#[test]
fn two_marks_are_compared_from_within_the_viewer() {
    let file = File::copy_of(&project("assets/shop.pftrace"));
    let mut viewer = file.viewer((140, 44));
    expect(&mut viewer, "B", &["Mark two ranges first"]);
    viewer
        .press(": 200ms Enter v : 600ms Enter m a Enter Esc : 700ms Enter v : 1.1s Enter m b Enter")
        .unwrap();
    assert_together(&expect(&mut viewer, "B Enter", &["before", "after", "Changes", "metrics"]), true);
    assert!(!expect(&mut viewer, "|", &[]).contains("Changes"));
}

#[test]
fn the_differential_flame_graph_reads_without_colour() {
    let file = two_builds();
    let shown = expect(
        &mut viewer(&file, None, (120, 40)),
        "Tab",
        &["▲parse 3.0x ▲ ▲", "▼lookup -50% ▼ ▼", "parse 200 ms/s → 600 ms/s"],
    );
    assert!(!shown.contains("▲main") && !shown.contains("▼main"), "{shown}");
}
