//! The Findings panel, and paths in the lanes.

use crate::harness::{File, expect, lane, screen};
use crate::support::perfetto;
use crate::support::samples::ping_pong;

#[test]
fn the_answer_is_on_the_first_screen_and_its_evidence_one_key_away() {
    for size in [(160, 45), (80, 24)] {
        let file = File::shop();
        let mut viewer = file.viewer_as_it_opens(size);
        expect(
            &mut viewer,
            "",
            &["lock api 152 ← sweeper 153", "starved mixer", "load_cart", "expire_carts", "Enter show"],
        );
        let shown = expect(
            &mut viewer,
            "Enter",
            &["158 ms selected", "api waited in load_cart, and was woken by sweeper"],
        );
        assert!(lane(&shown, "sweeper").contains('━'), "the path runs through its sleep:\n{shown}");
        expect(&mut viewer, "Tab", &["Of 158 ms: lock", "153 sweeper lock"]);
        expect(&mut viewer, "D j j Enter", &["scale_picture"]);
    }
}

#[test]
fn one_key_keeps_a_finding_and_only_once() {
    let file = File::shop();
    let mut viewer = file.viewer_as_it_opens((160, 45));
    expect(&mut viewer, "j K", &["Saved into"]);
    expect(&mut viewer, "K", &["has a mark already"]);
    assert!(matches!(&file.mark_texts()[..], [text] if text.starts_with("starved: 2 of 64")));
    assert!(file.fails(0, "explain trace --save-marks", &[]).contains("2 findings; 1 had one already"));
}

#[test]
fn keys_for_the_lanes_work_as_if_the_findings_had_not_opened() {
    let file = File::shop();
    let shown = expect(&mut file.viewer_as_it_opens((160, 45)), "l", &["api waited in load_cart"]);
    assert!(!shown.contains("Enter show"), "{shown}");
    expect(&mut file.viewer_as_it_opens((160, 45)), "m h i Enter", &["Saved into"]);
    assert_eq!(file.mark_texts(), ["hi"]);
}

#[test]
fn one_key_explains_a_slice_a_selection_or_the_work_at_the_cursor() {
    let file = File::shop();
    for keys in ["r", "T Enter r", "Enter r"] {
        let mut viewer = file.viewer_as_it_opens((160, 45));
        expect(&mut viewer, keys, &["█ 154 ms lock", "for a lock held by sweeper 153", "Path"]);
        expect(&mut viewer, "D", &["starved mixer"]);
    }
}

#[test]
fn a_healthy_trace_says_where_its_time_went_and_leaves_the_keys_to_the_lanes() {
    let file = File::new(perfetto::write(&ping_pong(20), false));
    let mut viewer = file.viewer_as_it_opens((120, 30));
    assert!(!expect(&mut viewer, "", &["work items of p", "compute", "No findings"]).contains("Enter show"));
    expect(&mut viewer, "l", &["Whole trace:"]);
    assert!(file.ok("explain trace", &[]).contains(
        "
No findings"
    ));
}

#[test]
fn a_panel_takes_only_the_lines_that_it_fills_and_its_keys_are_not_offered_twice() {
    let file = File::shop();
    let opening = screen(&mut file.viewer_as_it_opens((160, 45)));
    let panel: Vec<&str> = opening.lines().take_while(|line| !line.contains(" Findings ")).collect();
    assert!(panel.iter().filter(|line| line.trim().is_empty()).count() <= 2, "{opening}");
    // The Stacks panel takes r and f for itself.
    let shown = expect(&mut file.viewer_as_it_opens((160, 45)), "j j Enter", &["r invert", "m mark it"]);
    assert!(!shown.contains("explain the selection") && !shown.contains("fit it"), "{shown}");
}
