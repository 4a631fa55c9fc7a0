//! The key map. The help screen and the table in the docs are made from it.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Scrub(i64),
    Step(isize),
    Page(isize),
    ZoomIn,
    ZoomOut,
    Pan(i64),
    ToStart,
    ToEnd,
    Fit,
    FitWhole,
    StateChange(Direction),
    Exit(Direction),
    NearMark(Direction),
    GoTo,
    Enter,
    WorstDelay,
    ToWaker,
    ToWoken,
    Back,
    Chain,
    PinChain,
    MarkChain,
    Select,
    Escape,
    Mark,
    ChangeMark,
    RemoveMark,
    Undo,
    SaveCopy,
    Export,
    Copy,
    Filter,
    Pin,
    Fold,
    FoldAll,
    Order,
    Panel(Direction),
    Info,
    Help,
    Suspend,
    Redraw,
    Quit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Previous,
    Next,
}

use Action as A;
use Direction::{Next, Previous};

/// Keys by name, each with its action, and what they do.
pub struct Binding(&'static [(&'static str, Action)], pub &'static str);

pub const KEY_MAP: [(&str, &[Binding]); 4] = [
    (
        "Move",
        &[
            Binding(
                &[("←", A::Scrub(-1)), ("→", A::Scrub(1)), ("h", A::Scrub(-1)), ("l", A::Scrub(1))],
                "scrub a cell",
            ),
            Binding(
                &[
                    ("Shift-←", A::Scrub(-10)),
                    ("Shift-→", A::Scrub(10)),
                    ("H", A::Scrub(-10)),
                    ("L", A::Scrub(10)),
                ],
                "scrub ten cells",
            ),
            Binding(
                &[("↑", A::Step(-1)), ("↓", A::Step(1)), ("k", A::Step(-1)), ("j", A::Step(1))],
                "lane, or panel row",
            ),
            Binding(
                &[
                    ("PgUp", A::Page(-1)),
                    ("PgDn", A::Page(1)),
                    ("g", A::Step(isize::MIN)),
                    ("G", A::Step(isize::MAX)),
                ],
                "page; first, last",
            ),
            Binding(
                &[("w", A::ZoomIn), ("s", A::ZoomOut), ("+", A::ZoomIn), ("-", A::ZoomOut), ("=", A::ZoomIn)],
                "zoom at the cursor",
            ),
            Binding(
                &[("a", A::Pan(-1)), ("d", A::Pan(1)), ("Home", A::ToStart), ("End", A::ToEnd)],
                "pan; to either end",
            ),
            Binding(&[("f", A::Fit), ("0", A::FitWhole)], "fit selection or slice; all"),
            Binding(
                &[(",", A::StateChange(Previous)), (".", A::StateChange(Next))],
                "previous, next state change",
            ),
            Binding(&[("x", A::Exit(Next)), ("X", A::Exit(Previous))], "next, previous exit"),
            Binding(&[(":", A::GoTo)], "go to a time"),
        ],
    ),
    (
        "Ask why",
        &[
            Binding(&[("!", A::WorstDelay)], "longest delay on a busy CPU"),
            Binding(&[("Enter", A::Enter)], "zoom in here; jump to a row"),
            Binding(&[("[", A::ToWaker), ("]", A::ToWoken)], "to the waker; to the woken"),
            Binding(&[("Backspace", A::Back)], "back to before the jump"),
            Binding(&[("W", A::Chain)], "the whole wake chain"),
            Binding(&[("P", A::PinChain), ("M", A::MarkChain)], "pin the chain; mark it"),
        ],
    ),
    (
        "Keep",
        &[
            Binding(&[("v", A::Select)], "start or end a selection"),
            Binding(&[("Esc", A::Escape)], "cancel; close; clear"),
            Binding(&[("m", A::Mark)], "mark the cursor or selection"),
            Binding(&[("{", A::NearMark(Previous)), ("}", A::NearMark(Next))], "previous, next mark"),
            Binding(
                &[("c", A::ChangeMark), ("Delete", A::RemoveMark), ("u", A::Undo)],
                "change, remove a mark; undo",
            ),
            Binding(&[("S", A::SaveCopy)], "save marks into a copy"),
            Binding(&[("e", A::Export)], "export the selection or view"),
            Binding(&[("y", A::Copy)], "copy the panel as text"),
        ],
    ),
    (
        "Arrange",
        &[
            Binding(&[("/", A::Filter), ("p", A::Pin)], "filter threads; pin one"),
            Binding(&[("Space", A::Fold), ("z", A::FoldAll)], "fold a group; all groups"),
            Binding(&[("o", A::Order)], "order the lanes or the panel"),
            Binding(&[("Tab", A::Panel(Next)), ("Shift-Tab", A::Panel(Previous))], "next, previous panel"),
            Binding(&[("i", A::Info), ("?", A::Help)], "about the trace; this help"),
            Binding(&[("Ctrl-z", A::Suspend), ("Ctrl-l", A::Redraw)], "suspend; redraw"),
            Binding(&[("q", A::Quit), ("Ctrl-c", A::Quit)], "quit"),
        ],
    ),
];

const NAMED: [(&str, KeyCode); 15] = [
    ("←", KeyCode::Left),
    ("→", KeyCode::Right),
    ("↑", KeyCode::Up),
    ("↓", KeyCode::Down),
    ("PgUp", KeyCode::PageUp),
    ("PgDn", KeyCode::PageDown),
    ("Home", KeyCode::Home),
    ("End", KeyCode::End),
    ("Enter", KeyCode::Enter),
    ("Backspace", KeyCode::Backspace),
    ("Esc", KeyCode::Esc),
    ("Delete", KeyCode::Delete),
    ("Space", KeyCode::Char(' ')),
    ("Tab", KeyCode::Tab),
    ("Shift-Tab", KeyCode::BackTab),
];

fn key_named(name: &str) -> Option<KeyEvent> {
    if let Some(&(_, code)) = NAMED.iter().find(|&&(known, _)| known == name) {
        return Some(code.into());
    }
    for (prefix, modifiers) in [("Shift-", KeyModifiers::SHIFT), ("Ctrl-", KeyModifiers::CONTROL)] {
        if let Some(rest) = name.strip_prefix(prefix) {
            return Some(KeyEvent::new(key_named(rest)?.code, modifiers));
        }
    }
    name.parse().ok().map(|c: char| KeyCode::Char(c).into())
}

/// Key names between spaces. Any other word is typed letter by letter.
pub fn parse_keys(script: &str) -> Vec<KeyEvent> {
    let keys = |word: &str| {
        key_named(word)
            .map_or_else(|| word.chars().map(|c| KeyCode::Char(c).into()).collect(), |key| vec![key])
    };
    script.split_whitespace().flat_map(keys).collect()
}

pub fn action_for(key: KeyEvent) -> Option<Action> {
    // Shift is part of a character already. Windows reports AltGr, which types `[` on many layouts, as Ctrl-Alt.
    let modifiers = match key.code {
        KeyCode::Char(_) if key.modifiers.contains(KeyModifiers::CONTROL | KeyModifiers::ALT) => {
            KeyModifiers::NONE
        }
        KeyCode::Char(_) | KeyCode::BackTab => key.modifiers - KeyModifiers::SHIFT,
        _ => key.modifiers,
    };
    let mut keys = KEY_MAP.iter().flat_map(|(_, bindings)| *bindings).flat_map(|binding| binding.0);
    keys.find(|(name, _)| {
        key_named(name).is_some_and(|bound| (bound.code, bound.modifiers) == (key.code, modifiers))
    })
    .map(|&(_, action)| action)
}

impl Binding {
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|&(name, _)| name)
    }
}

/// In Markdown, for docs/keys.md.
pub fn key_table() -> String {
    let mut table = "| | Keys | Action |\n|---|---|---|\n".to_owned();
    for (mut group, bindings) in KEY_MAP {
        for binding in bindings {
            let names: Vec<String> = binding.names().map(|name| format!("`{name}`")).collect();
            table += &format!("| {} | {} | {} |\n", std::mem::take(&mut group), names.join(" "), binding.1);
        }
    }
    table
}
