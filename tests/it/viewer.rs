//! Keys in, screen out.

use crossterm::event::{Event, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use runlane::ui::{App, Options, parse_keys};

use crate::harness::{File, expect, lane, screen};
use crate::support::generate::{self, Machine};
use crate::support::samples::ping_pong;
use crate::support::script::Leaves::{Asleep, Dead};
use crate::support::script::{Script, Step};
use crate::support::simulation::simulate;
use crate::support::{etl, perfetto};

fn mouse(kind: MouseEventKind, column: u16, row: u16) -> Event {
    Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE })
}

#[test]
fn one_key_that_the_screen_names_leads_to_the_answer() {
    for size in [(80, 24), (160, 45)] {
        let file = File::demo();
        let mut viewer = file.viewer(size);
        expect(&mut viewer, "/ audio Enter", &["starved:", "of audio 199", "! shows it"]);
        expect(
            &mut viewer,
            "!",
            &["audio 199 is ready for 64.", "then runs on CPU 2", "hog 200 (", "had CPU 2 instead"],
        );
    }
}

#[test]
fn cells_show_a_small_share_and_a_stall_within_a_cell() {
    // It runs 5 µs in every 100, and once is ready for 40 µs: a twenty-fifth of a 1 ms cell.
    let round = |script: Script, at: u64| {
        script.interrupt(at, 0, 0, 5).run(
            at + if at == 20_500 { 40 } else { 1 },
            at + if at == 20_500 { 45 } else { 6 },
            0,
            5,
            Asleep,
        )
    };
    let script = (0..699).map(|round| 100 * round).fold(Script::new(1), round).interrupt(69_999, 0, 0, 5);
    let file = File::new(perfetto::write(&script, false));
    let mut viewer = file.viewer((103, 30));
    let shown = expect(&mut viewer, "", &["1.00 ms/cell"]);
    assert!(lane(&shown, "t5").contains(&format!(" {}⣀{} ", "▁".repeat(20), "▁".repeat(49))), "{shown}");
    expect(&mut viewer, ": 20.1ms Enter Enter", &["t5 5 is ready for 40.0 µs"]);
}

#[test]
fn moving_along_a_lane() {
    let file = File::new(perfetto::write(&ping_pong(50), false));
    let mut viewer = file.viewer((120, 30));
    expect(
        &mut viewer,
        ": 115us Enter",
        &["ping 11 runs on CPU 0 for 30.0 µs", "30 µs, from 0.000110000 to 0.000140000 s"],
    );
    expect(&mut viewer, ".", &["ping 11 waits (sleep) for 60.0 µs", "woken by an interrupt"]);
    expect(&mut viewer, ", w w ,", &["ping 11 is ready for 10.0 µs", "CPU 0 itself was idle"]);
    expect(&mut viewer, ". f", &["500 ns/cell", "CPU 0█"]);
    expect(&mut viewer, "w", &["200 ns/cell", "▼0.0001100 s"]);
    expect(&mut viewer, "→ Shift-→", &["▼0.0001122 s"]);
    expect(&mut viewer, "g j", &["CPU 0 runs ping 11 for 30.0 µs"]);
    expect(&mut viewer, "0 End", &["▌ CPU 0", "0.00497 s▼"]);
}

#[test]
fn moving_the_cursor_queries_no_lane() {
    let file = File::demo();
    let mut viewer = file.viewer((160, 45));
    screen(&mut viewer);
    let queries = viewer.lane_queries();
    expect(&mut viewer, "→ → Shift-← ↓ v → → v", &["selected"]);
    assert_eq!(viewer.lane_queries(), queries);
}

#[test]
fn following_wakers_and_coming_back() {
    let file = File::new(perfetto::write(&ping_pong(50), false));
    let mut viewer = file.viewer((140, 30));
    expect(&mut viewer, "j : 250us Enter f", &["pong 12 runs on CPU 1"]);
    expect(
        &mut viewer,
        "s s [",
        &["ping 11 runs on CPU 0", "At 0.000230000 s, pong 12 is woken by ping 11.", "●"],
    );
    expect(&mut viewer, "[", &["ping 11 is woken by an interrupt or timer on CPU 0"]);
    expect(&mut viewer, "]", &["pong 12 is ready for 15.0 µs"]);
    expect(&mut viewer, "Backspace Backspace Backspace", &["pong 12 runs on CPU 1"]);
    expect(
        &mut viewer,
        "W",
        &[
            "pong 12 waited 60.0 µs",
            "ping 0.000200000 s 30.0 µs 20.0 µs 10.0 µs",
            "ends at an interrupt. Unexplained by these threads: 30.0 µs of 60.0 µs",
        ],
    );
    expect(&mut viewer, "P M Enter", &["pinned", "Saved into"]);
    assert_eq!(file.mark_texts(), ["waited 60.0 µs: pong ← ping (interrupt)"]);
}

#[test]
fn panels_follow_the_selection_and_each_row_is_a_jump() {
    let file = File::new(perfetto::write(&ping_pong(50).run(5000, 5100, 1, 12, Dead), false));
    let mut viewer = file.viewer((150, 40));
    expect(
        &mut viewer,
        ": 100us Enter v : 300us Enter v Tab",
        &["2 threads in the selected 200 µs", "▾running", "11 - ping 60.0 µs 20.0 µs"],
    );
    expect(&mut viewer, "o", &["▾ready", "▌ 12 - pong 50.0 µs 30.0 µs"]);
    expect(&mut viewer, "Space Space", &["2 CPUs in the selected", "0 60.0 µs 140 µs"]);
    expect(&mut viewer, "Tab", &["longest ready intervals in the selected", "idle CPU"]);
    expect(&mut viewer, "o Enter", &["pong 12 waits (sleep) for 60.0 µs 60 µs, from 0.000070000 to"]);
    expect(&mut viewer, "Esc Tab Tab Tab Enter", &["pong 12 exits at 0.005100000 s"]);
    expect(&mut viewer, "Home x", &["pong 12 exits here"]);
}

#[test]
fn marks_are_added_changed_removed_and_undone_in_the_file() {
    let file = File::demo();
    let original = file.bytes();
    let mut viewer = file.viewer((120, 30));
    expect(&mut viewer, ": 1s Enter m first Enter", &["◆1 first", "Saved into"]);
    expect(&mut viewer, ": 2s Enter v : 3s Enter m range Enter Esc", &["├2 range"]);
    expect(&mut viewer, ": 1s Enter c ! Enter", &["Mark 1: first!"]);
    assert_eq!(file.mark_texts(), ["first!", "range"]);
    expect(&mut viewer, "Delete", &[]);
    assert_eq!(file.mark_texts(), ["range"]);
    expect(&mut viewer, &format!("m {} Enter", "x".repeat(256)), &["256 characters", "xxxx"]);
    expect(&mut viewer, "Backspace Enter", &["◆3 xxx"]);
    expect(&mut viewer, "u u u u u u", &["no change of a mark to undo"]);
    assert_eq!(file.bytes(), original);
}

#[test]
fn a_mark_that_cannot_be_saved_is_kept_and_offered_a_copy() {
    for read_only in [true, false] {
        let file = File::demo();
        let original = file.bytes();
        let mut viewer = App::open(Options { read_only, ..Options::new(&file.path) }, (120, 30));
        viewer.press("Esc Backspace").unwrap();
        if !read_only {
            std::fs::write(file.beside("other"), &original[..20_000])
                .and_then(|()| std::fs::rename(file.beside("other"), &file.path))
                .unwrap();
        }
        let before = file.bytes();
        expect(
            &mut viewer,
            "m kept Enter",
            &["◆1 kept", "Kept but not saved; S saves a copy", "unsaved marks"],
        );
        expect(&mut viewer, "q", &["q again quits"]);
        viewer.press("S Ctrl-u").unwrap();
        viewer.handle(&Event::Paste(file.beside("copy").display().to_string()));
        assert!(!expect(&mut viewer, "Enter → m later Enter", &["Saved into"]).contains("unsaved"));
        assert_eq!(
            (File::copy_of(&file.beside("copy")).mark_texts(), file.bytes()),
            (vec!["kept".to_owned(), "later".to_owned()], before)
        );
    }
}

#[test]
fn a_mark_that_cannot_be_removed_is_said_to_be_still_there() {
    let file = File::demo();
    file.ok("mark add trace --at 1s stays", &[]);
    let mut viewer = App::open(Options { read_only: true, ..Options::new(&file.path) }, (120, 30));
    viewer.settle().unwrap();
    expect(&mut viewer, ": 1s Enter Delete", &["The mark is still in the file"]);
    expect(&mut viewer, "q", &["still in the file", "q again quits"]);
    let words = viewer.unsaved_mark_warnings();
    assert!(
        words.len() == 1 && words[0].contains("mark 1 is still in the file") && words[0].ends_with("stays")
    );
    viewer.press("u").unwrap();
    assert!(!viewer.unsaved_mark_warnings().concat().contains("still in the file"));
}

#[test]
fn tab_gives_a_mark_to_the_current_thread_and_going_there_finds_its_lane() {
    let file = File::new(perfetto::write(&ping_pong(3), false));
    let mut viewer = file.viewer((120, 30));
    expect(&mut viewer, ": 20us Enter m late", &["Tab this thread"]);
    expect(&mut viewer, "Tab", &["Mark on ping 11", "Tab no thread"]);
    expect(&mut viewer, "Enter", &["Mark 1 on ping 11: late"]);
    assert_eq!(file.rows("mark list trace")[0]["tid"], 11);
    expect(&mut viewer, ": 200us Enter ↓", &["pong 12 waits"]);
    expect(&mut viewer, "{", &["ping 11 runs"]);
}

#[test]
fn copied_text_ends_with_a_command_that_shows_the_same() {
    let file = File::demo();
    let mut viewer = file.viewer((160, 45));
    let shown = expect(&mut viewer, "/ audio Enter ! y", &["Copied"]);
    let copied = viewer.copied().unwrap();
    assert!(copied.starts_with("audio 199 is ready for 64."), "{copied}");
    let flags = &copied[copied.find(" --from").unwrap()..];
    let again = file.ok(&format!("snapshot trace {flags}"), &[]);
    let [again, shown] = [&again, &shown].map(|screen| lane(screen, "audio").split_once("199").unwrap().1);
    assert_eq!(again, shown);
}

#[test]
fn filter_pin_and_fold() {
    let file = File::demo();
    let mut viewer = file.viewer((120, 40));
    assert!(
        !expect(&mut viewer, "/ hog,audio Enter j", &["filter: hog,audio", "▌ hog 200"]).contains("convoy-1")
    );
    assert!(
        !expect(&mut viewer, "p / Ctrl-u convoy Enter", &["• pinned │ ▌ hog 200", "convoy-1"])
            .contains("  audio  ")
    );
    let folded = expect(&mut viewer, "Esc j Space", &["▸ story"]);
    assert!(
        !folded.contains("convoy-1") && lane(&folded, "▸ story").contains(['2', '3', '4', '5', '6', '+']),
        "{folded}"
    );
    expect(&mut viewer, "/ nobody Enter", &["pinned"]);
}

#[test]
fn the_first_screen_of_a_large_machine_shows_its_busiest_threads() {
    let mut script = Script::new(256);
    for tid in 1..=1000 {
        let cpu = tid % 256;
        let at = u64::from(tid / 256) * 2000;
        script = script.at(0, 0, Step::Rundown { tid, pid: 1 + tid % 10, at_end: false }).run(
            at,
            at + u64::from(tid),
            cpu,
            tid,
            Asleep,
        );
    }
    let file = File::new(etl::write(&script, &Default::default()));
    expect(&mut file.viewer((100, 40)), "", &["▸ 256 CPUs", "▌ t1000 1000", "… 94 more", "t999 999"]);
}

#[test]
fn a_folded_process_is_summed_alike_with_and_without_the_index() {
    // Its threads take turns to run 25 µs in every 100. Past 128 threads a process is indexed.
    for threads in [128, 129] {
        let round = |script: Script, round: u32| {
            let at = 100 * u64::from(round);
            let tid = 1 + round % threads;
            script.at(0, 0, Step::Rundown { tid, pid: 1, at_end: false }).run(at, at + 25, 0, tid, Asleep)
        };
        let script = (0..700).fold(Script::new(1), round).interrupt(69_999, 0, 0, 1);
        let file = File::new(etl::write(&script, &Default::default()));
        let shown = expect(&mut file.viewer((103, 30)), "z", &["1.00 ms/cell"]);
        let folded = shown.lines().find(|line| line.contains('▸') && !line.contains("CPU")).unwrap();
        assert!(folded.contains(&"▂".repeat(70)) && folded.contains("25.0%"), "{shown}");
    }
}

#[test]
fn sums_that_a_pan_keeps_are_those_that_would_be_worked_out_afresh() {
    // The first has a process that is summed thread by thread, and the second has indexed ones.
    for machine in [
        Machine { switches: 3000, threads: 100, cpus: 40 },
        Machine { switches: 40_000, threads: 150, cpus: 40 },
    ] {
        let file = File::new("");
        generate::etl(machine, &file.path);
        let mut viewer = file.viewer((120, 30));
        let mut screens = vec![expect(&mut viewer, "Esc z 0 w w w", &["▸ 40 CPUs"])];
        for pans in ["a", "a a", "a d d"] {
            let panned = expect(&mut viewer, pans, &[]);
            assert!(
                panned == expect(&mut viewer, "z z", &[]) && !screens.contains(&panned),
                "{pans}\n{panned}"
            );
            screens.push(panned);
        }
    }
}

#[test]
fn thousands_of_markers_stay_with_their_thread() {
    let script = (0..2000).fold(ping_pong(50), |script, at| {
        script.at(2 * at, 0, Step::Marker { by: 12, text: "frame".to_owned() })
    });
    let file = File::new(perfetto::write(&script, false));
    let mut viewer = file.viewer((120, 30));
    assert!(!expect(&mut viewer, "m mine Enter", &["◆1 mine"]).contains('◇'));
    expect(&mut viewer, "j", &["◆1 mine", "◇◇◇◇"]);
}

#[test]
fn the_mouse_clicks_drags_and_zooms() {
    let file = File::new(perfetto::write(&ping_pong(70).interrupt(6999, 0, 0, 11), false));
    let mut viewer = file.viewer((103, 30));
    let row = screen(&mut viewer).lines().position(|line| line.contains("pong")).unwrap() as u16;
    viewer.handle(&mouse(MouseEventKind::Down(MouseButton::Left), 35, row));
    expect(&mut viewer, "", &["▌ pong", "▼0.00099 s"]);
    viewer.handle(&mouse(MouseEventKind::Drag(MouseButton::Left), 45, row));
    viewer.handle(&mouse(MouseEventKind::ScrollUp, 45, row));
    expect(&mut viewer, "", &["1.00 ms selected", "50.0 µs/cell"]);
}

#[test]
fn random_input_at_any_size_never_panics() {
    // No key here asks for a file to be written anywhere but into the trace.
    let keys = parse_keys(
        "← → Shift-← Shift-→ ↑ ↓ PgUp PgDn g G w w w s a d Home End f 0 , . x X : ! n N b b t Z | \\ Enter Enter [ ] Backspace W P M v Esc m { } c Delete u y / p Space z o Tab Shift-Tab i ? 漢 1 s",
    );
    let buttons = [
        MouseEventKind::Down(MouseButton::Left),
        MouseEventKind::Drag(MouseButton::Left),
        MouseEventKind::Up(MouseButton::Left),
        MouseEventKind::ScrollUp,
        MouseEventKind::ScrollDown,
    ];
    let lone_exit = etl::write(&Script::new(1).at(5, 0, Step::Exit { tid: 4, pid: 4 }), &Default::default());
    let traces = [
        File::demo().bytes(),
        perfetto::write(&simulate(1, 60_000).script, true),
        lone_exit,
        etl::Options::default().file(&[vec![]]),
    ];
    for (seed, bytes) in (0..).zip(traces) {
        let file = File::new(bytes);
        let mut random = fastrand::Rng::with_seed(seed);
        let mut viewer = App::open(Options::new(&file.path), (80, 24));
        for _ in 0..2500 {
            viewer.handle(&match random.u32(..20) {
                0 => Event::Resize(random.u16(1..200), random.u16(1..50)),
                1 => Event::Resize(random.u16(1..4), random.u16(1..14)),
                2..6 => mouse(buttons[random.usize(..buttons.len())], random.u16(..130), random.u16(..50)),
                _ => Event::Key(keys[random.usize(..keys.len())]),
            });
            viewer.update();
            viewer.frame();
        }
        viewer.settle().unwrap();
    }
}
