//! Names and comments stay text, wherever they go.

use unicode_width::UnicodeWidthStr;

use crate::harness::{File, outline, screen};
use crate::support::samples::ping_pong;
use crate::support::script::Leaves::Asleep;
use crate::support::script::Script;
use crate::support::{perfetto, text};

const NAMES: [&str; 9] = [
    "\x1b[2J\x07",
    "a\nb\r\tc",
    "\u{9b}31m\u{202e}x",
    "漢字の名前",
    "\u{301}e\u{301}",
    "👨‍👩",
    "=cmd|' /C'!A0",
    "</text><a b=\"&",
    "@SUM(1)",
];

fn hostile() -> File {
    let script = (0..).zip(NAMES).fold(Script::new(1), |script, (turn, name)| {
        script.named(100 + turn, name).run(
            u64::from(turn) * 10,
            u64::from(turn) * 10 + 9,
            0,
            100 + turn,
            Asleep,
        )
    });
    let file = File::new(perfetto::write(&script, false));
    (0..)
        .zip(NAMES)
        .for_each(|(turn, name)| drop(file.ok(&format!("mark add trace --at {turn}0us --"), &[name])));
    file
}

fn has_controls(text: &str) -> bool {
    text.chars().any(|c| c.is_control() && c != '\n' || c == '\u{202e}')
}

#[test]
fn no_output_has_a_control_character() {
    let file = hostile();
    for report in ["threads", "mark list", "delays --waits"] {
        for format in ["table", "csv", "json"] {
            assert!(
                !has_controls(&file.ok(&format!("{report} trace --format {format}"), &[])),
                "{report} {format}"
            );
        }
    }
    assert_eq!(file.mark_texts(), NAMES);
    assert_eq!(
        file.rows("threads trace").iter().map(|row| row["name"].as_str().unwrap()).collect::<Vec<_>>(),
        NAMES
    );
    assert!(file.ok("snapshot trace --ascii", &[]).is_ascii());
}

#[test]
fn columns_stay_aligned() {
    let file = hostile();
    let table = file.ok("threads trace", &[]);
    assert!(
        table.lines().count() == 10
            && table.lines().all(|line| line.width() == table.lines().next().unwrap().width()),
        "{table}"
    );
    let mut viewer = file.viewer((100, 40));
    let shown = screen(&mut viewer);
    let lanes: Vec<&str> = shown.lines().filter(|line| line.ends_with('%')).collect();
    assert!(lanes.len() == 10 && lanes.iter().all(|line| line.width() == 99), "{shown}");
    for _ in 0..5 {
        viewer.press("Tab y").unwrap();
        assert!(!has_controls(&screen(&mut viewer)) && !has_controls(viewer.copied().unwrap()));
    }
}

#[test]
fn no_cell_of_a_spreadsheet_is_a_formula() {
    let file = hostile();
    file.ok("export trace -o out.csv", &[]);
    for csv in [
        file.ok("threads trace --format csv", &[]),
        file.ok("mark list trace --format csv", &[]),
        std::fs::read_to_string(file.beside("out.csv")).unwrap(),
    ] {
        let rows: Vec<_> = csv::Reader::from_reader(csv.as_bytes()).records().map(Result::unwrap).collect();
        assert!(
            rows.iter().flatten().all(|cell| !cell.starts_with(['=', '+', '-', '@']))
                && rows.iter().flatten().any(|cell| cell == "'@SUM(1)"),
            "{csv}"
        );
    }
}

#[test]
fn a_picture_has_only_its_own_tags() {
    let svg = hostile().ok("snapshot trace --format svg", &[]);
    let is_ours = |tag: &str| {
        ["svg ", "rect ", "g ", "text ", "/text>\n", "/g>", "/svg>"]
            .iter()
            .any(|known| tag.starts_with(known))
    };
    assert!(
        svg.split('<').skip(1).all(is_ours)
            && svg.matches("<text ").count() == svg.matches("</text>").count()
    );
    assert!(svg.contains("&lt;/text&gt;&lt;a") && !has_controls(&svg));
}

#[test]
fn a_comment_cannot_forge_an_event() {
    let bytes = text::write(&ping_pong(2), text::Style::Keyed);
    let file = File::new(&bytes);
    let before = outline(&file.timeline());
    let forged = "\n#-->\n x-1 [000] 5.000050: sched_switch: x:1 [120] S ==> y:2 [120]\n</script>";
    file.ok("mark add trace --at 1us", &[forged]);
    let added = String::from_utf8(file.bytes()[bytes.len()..].to_vec()).unwrap();
    assert!(
        added.lines().skip(1).all(|line| line.starts_with('#')) && !added.contains([':', '/']),
        "{added}"
    );
    assert_eq!((outline(&file.timeline()), file.mark_texts()), (before, vec![forged.to_owned()]));
}
