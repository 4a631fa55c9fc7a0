//! Colours and glyphs. Widgets always draw in 256 colours and Unicode; a last pass reduces that to what is wanted.
//!
//! The colours are mid-tones, which read on dark and light backgrounds. The pair that matters most,
//! running against ready, is blue against orange, which the common kinds of colour blindness keep apart.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier};

pub const RUNNING: Color = Color::Indexed(33);
pub const READY: Color = Color::Indexed(208);
pub const WAITING: Color = Color::Indexed(243);
pub const BLOCKED: Color = Color::Indexed(169);
pub const EXIT: Color = Color::Indexed(167);
pub const MARK: Color = Color::Indexed(135);
pub const ACCENT: Color = Color::Indexed(36);
/// The code or the path that is highlighted, in a panel and in the lanes.
pub const LIT: Color = Color::Indexed(41);
pub const DIM: Color = Color::Indexed(245);
/// Shades that tell neighbouring threads on a CPU apart.
pub const CPU_SLICES: [Color; 4] = [RUNNING, Color::Indexed(39), Color::Indexed(32), Color::Indexed(69)];
/// Three shades for each kind of box in a flame graph, indexed by whether it is off the CPU and whether in the kernel.
pub const FLAMES: [[[u8; 3]; 2]; 2] = [[[75, 39, 111], [110, 109, 103]], [[175, 211, 176], [181, 138, 139]]];
/// The colours that slices' names hash to. Each has two shades, which tell neighbours of one name apart.
pub const SLICES: [[Color; 2]; 6] = [
    [Color::Indexed(72), Color::Indexed(108)],
    [Color::Indexed(140), Color::Indexed(104)],
    [Color::Indexed(143), Color::Indexed(107)],
    [Color::Indexed(73), Color::Indexed(116)],
    [Color::Indexed(174), Color::Indexed(180)],
    [Color::Indexed(67), Color::Indexed(146)],
];
/// The two shades of frames that missed their deadlines.
pub const MISSED: [Color; 2] = [Color::Indexed(196), Color::Indexed(203)];
pub const INTERRUPT: Color = Color::Indexed(197);
pub const COUNTER: Color = Color::Indexed(37);
/// The background of a selection.
pub const BAND: Color = Color::Indexed(237);
const LIGHT_BAND: Color = Color::Indexed(254);

pub const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// Stand in for [`BARS`] in a cell that also has a long ready interval, where colour cannot say so.
const DOTTED_BARS: [char; 8] = ['⣀', '⣀', '⣤', '⣤', '⣶', '⣶', '⣿', '⣿'];
pub const UNKNOWN: char = '∙';
/// The line of a wait, where states were estimated from samples.
pub const SAMPLED_WAIT: char = '╌';

/// The bar for `part` of `whole`. Even 0 gives the lowest bar, and only the whole gives the full one.
pub fn bar(part: u64, whole: u64) -> char {
    // Halving sixteenths, rounded up, gives the nearest number of eighths.
    let eighths = (u128::from(part) * 16 / u128::from(whole.max(1))).div_ceil(2);
    BARS[if part >= whole { 7 } else { eighths.clamp(1, 7) as usize - 1 }]
}

/// The mean number of ready threads in a column must reach this to be drawn in the colour of a delay. Every wake-up
/// leaves a thread ready for some microseconds, so a lower mean is normal.
pub const NOTABLE_MEAN: f64 = 0.02;

/// The bar for `mean`, on a scale that is full at `top`.
pub fn bar_of(mean: f64, top: f64) -> char {
    // `bar` takes integers, so both are given in millionths.
    bar((mean * 1e6).ceil() as u64, (top * 1e6) as u64)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Colours {
    None,
    Sixteen,
    #[default]
    Many,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Theme {
    pub colours: Colours,
    pub ascii: bool,
    /// Whether the terminal has a light background.
    pub light: bool,
}

impl Theme {
    pub fn from_environment() -> Theme {
        let variable = |name: &str| std::env::var(name).unwrap_or_default();
        let has_many = ["256", "direct", "kitty", "alacritty", "ghostty", "foot", "wezterm"]
            .iter()
            .any(|sign| variable("TERM").contains(sign));
        let colours = if !variable("NO_COLOR").is_empty() {
            Colours::None
        } else if has_many || !variable("COLORTERM").is_empty() || cfg!(windows) {
            Colours::Many
        } else {
            Colours::Sixteen
        };
        Theme {
            colours,
            ascii: false,
            // The last field of `COLORFGBG` is the background's colour, where 7 and 15 are white.
            light: matches!(variable("COLORFGBG").rsplit(';').next(), Some("7" | "15")),
        }
    }

    /// The form of `bar` for a cell that also has a long ready interval.
    pub fn stalled_bar(self, bar: char) -> char {
        if self.colours != Colours::None && !self.ascii {
            return bar;
        }
        BARS.iter().position(|&other| other == bar).map_or(bar, |height| DOTTED_BARS[height])
    }

    /// Reduces a drawn screen to the colours and the characters that this theme allows.
    pub fn reduce(self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            if self.ascii && !cell.symbol().is_ascii() {
                cell.set_char(to_ascii(cell.symbol().chars().next().unwrap_or('?')));
            }
            let is_banded = cell.bg == BAND;
            match self.colours {
                Colours::Many if is_banded && self.light => cell.bg = LIGHT_BAND,
                Colours::Many => {}
                Colours::Sixteen | Colours::None => {
                    if matches!(cell.fg, WAITING | DIM) {
                        cell.modifier |= Modifier::DIM;
                    }
                    if is_banded {
                        cell.modifier |= Modifier::UNDERLINED;
                    }
                    cell.fg = if self.colours == Colours::None {
                        Color::Reset
                    } else {
                        to_sixteen(cell.fg, self.light)
                    };
                    cell.bg = Color::Reset;
                }
            }
        }
    }
}

fn to_sixteen(colour: Color, is_on_light: bool) -> Color {
    match colour {
        // Yellow cannot be read on white.
        READY if is_on_light => Color::Red,
        READY => Color::Yellow,
        BLOCKED | MARK => Color::Magenta,
        EXIT | INTERRUPT => Color::Red,
        _ if MISSED.contains(&colour) => Color::LightRed,
        COUNTER => Color::Cyan,
        _ if SLICES.as_flattened().contains(&colour) => Color::Green,
        ACCENT | LIT => Color::Green,
        RUNNING => Color::LightBlue,
        _ if CPU_SLICES.contains(&colour) => Color::Cyan,
        Color::Indexed(index) if FLAMES[0].as_flattened().contains(&index) => Color::LightBlue,
        Color::Indexed(index) if FLAMES[1].as_flattened().contains(&index) => Color::Magenta,
        _ => Color::Reset,
    }
}

fn to_ascii(glyph: char) -> char {
    const FROM: &str = "▁▂▃▄▅▆▇█⣀⣤⣶⣿▒░─═∙×◆◇├┤│┃╷┼▼▲▾▸▌●━┣┫·…µ←→↑↓╭╮╰╯•▓▪⠤⠶⠉╌▊";
    const TO: &str = "_,:=oO8#!!!!%~-+?x*+[]||'|v^v>>o=[]|~u<>^v++++*$:-|\"-]";
    FROM.chars().zip(TO.chars()).find(|&(from, _)| from == glyph).map_or('?', |(_, to)| to)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_running_shows_and_only_full_is_full() {
        assert_eq!([1, 50, 240, 500, 999, 1000].map(|part| bar(part, 1000)), ['▁', '▁', '▂', '▄', '▇', '█']);
    }
}
