//! Renders a drawn screen as plain text, as text with ANSI colours, or as an SVG picture.

use std::fmt::Write;

use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier};
use unicode_width::UnicodeWidthStr;

use super::theme::{BARS, Theme};
use crate::report::text::xml_text;

const ANSI_FOREGROUND: u8 = 38;
const ANSI_BACKGROUND: u8 = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum SnapshotFormat {
    Text,
    Ansi,
    Svg,
}

/// Each row's cells with their columns, without those that a wide character covers.
fn rows(buffer: &Buffer) -> impl Iterator<Item = Vec<(usize, &Cell)>> {
    buffer.content.chunks(usize::from(buffer.area.width).max(1)).map(|row| {
        let mut next = 0;
        let is_visible = |&(column, cell): &(usize, &Cell)| {
            let is_visible = column >= next;
            next = next.max(column + cell.symbol().width());
            is_visible
        };
        row.iter().enumerate().filter(is_visible).collect()
    })
}

impl SnapshotFormat {
    pub fn render(self, buffer: &Buffer, theme: Theme) -> String {
        let text = |row: Vec<(usize, &Cell)>| {
            row.iter().map(|(_, cell)| cell.symbol()).collect::<String>().trim_end().to_owned() + "\n"
        };
        match self {
            SnapshotFormat::Text => rows(buffer).map(text).collect(),
            SnapshotFormat::Ansi => rows(buffer).map(|row| ansi(&row)).collect(),
            SnapshotFormat::Svg => svg(buffer, theme),
        }
    }
}

/// The colour's index among xterm's 256, or `None` for the terminal's default.
fn palette_index(colour: Color) -> Option<u8> {
    match colour {
        Color::Indexed(index) => Some(index),
        Color::Red => Some(1),
        Color::Green => Some(2),
        Color::Yellow => Some(3),
        Color::Magenta => Some(5),
        Color::Cyan => Some(6),
        Color::LightBlue => Some(12),
        _ => None,
    }
}

/// One row with its escape sequences.
fn ansi(row: &[(usize, &Cell)]) -> String {
    let mut out = String::new();
    for run in row.chunk_by(|(_, a), (_, b)| a.style() == b.style()) {
        let (_, cell) = run[0];
        out.push_str("\x1b[0");
        let modifiers = [
            (Modifier::BOLD, ";1"),
            (Modifier::DIM, ";2"),
            (Modifier::UNDERLINED, ";4"),
            (Modifier::REVERSED, ";7"),
        ];
        for (modifier, code) in modifiers {
            if cell.modifier.contains(modifier) {
                out.push_str(code);
            }
        }
        for (layer, colour) in [(ANSI_FOREGROUND, cell.fg), (ANSI_BACKGROUND, cell.bg)] {
            if let Some(index) = palette_index(colour) {
                let _ = write!(out, ";{layer};5;{index}");
            }
        }
        out.push('m');
        out.extend(run.iter().map(|(_, cell)| cell.symbol()));
    }
    out + "\x1b[0m\n"
}

// The picture's measures, in pixels.
const CELL_WIDTH: usize = 9;
const CELL_HEIGHT: usize = 18;
const MARGIN: usize = 12;
/// From the top of a cell to its text's baseline.
const BASELINE: usize = 14;

/// The `#rrggbb` of a colour in xterm's palette.
fn rgb(index: u8) -> String {
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    // Below 16, the low three bits are red, green and blue, and 12 is bright blue. Then come a 6x6x6 colour cube and,
    // from 232, a ramp of greys.
    let [red, green, blue] = match index {
        12 => [92, 92, 255],
        ..16 => [1, 2, 4].map(|bit| if index & bit != 0 { 205 } else { 0 }),
        16..232 => [(index - 16) / 36, (index - 16) / 6 % 6, (index - 16) % 6].map(level),
        _ => [8 + 10 * (index - 232); 3],
    };
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// The x, y, width, height and opacity of the rectangle that stands for a glyph within its cell.
///
/// Bars and lines are drawn as rectangles, so that they meet whatever font shows the picture.
fn shape(glyph: &str) -> Option<(f32, f32, f32, f32, f32)> {
    let width = CELL_WIDTH as f32;
    let height = CELL_HEIGHT as f32;
    // A sliver between lanes keeps full bars from merging into one block.
    let tall = height - 1.0;
    match glyph {
        "▒" => Some((0.0, 1.0, width, tall, 0.8)),
        "▓" => Some((0.0, 1.0, width, tall, 0.9)),
        "▪" => Some((2.0, 5.0, 5.0, 9.0, 1.0)),
        "░" => Some((0.0, 1.0, width, tall, 0.35)),
        "─" => Some((0.0, 9.0, width, 1.0, 1.0)),
        "━" => Some((0.0, 8.0, width, 3.0, 1.0)),
        "│" => Some((4.0, 0.0, 1.0, height, 1.0)),
        "┃" => Some((3.0, 0.0, 3.0, height, 1.0)),
        "▌" => Some((0.0, 1.0, 4.0, tall, 1.0)),
        _ => BARS
            .iter()
            .position(|&bar| glyph.starts_with(bar))
            .map(|eighths| (tall * (eighths + 1) as f32 / 8.0).round())
            .map(|bar| (0.0, height - bar, width, bar, 1.0)),
    }
}

fn svg(buffer: &Buffer, theme: Theme) -> String {
    let (page_colour, text_colour) =
        if theme.light { ("#ffffff", "#24292f") } else { ("#14171c", "#dde1e6") };
    let width = usize::from(buffer.area.width) * CELL_WIDTH + 2 * MARGIN;
    let height = usize::from(buffer.area.height) * CELL_HEIGHT + 2 * MARGIN;
    let mut shapes = String::new();
    let mut texts = String::new();
    for (number, row) in rows(buffer).enumerate() {
        let y = MARGIN + number * CELL_HEIGHT;
        let is_plain = |cell: &Cell| cell.symbol().is_ascii() && cell.symbol() != " ";
        let spans_cells = |glyph: &str| {
            glyph == " " || shape(glyph).is_some_and(|(_, _, width, ..)| width == CELL_WIDTH as f32)
        };
        // Whether two neighbouring cells can be one element of the picture.
        let joins = |a: &Cell, b: &Cell| {
            a.style() == b.style()
                && (is_plain(a) && is_plain(b) || a.symbol() == b.symbol() && spans_cells(a.symbol()))
        };
        for run in row.chunk_by(|&(_, a), &(_, b)| joins(a, b)) {
            let (column, cell) = run[0];
            let text: String = run.iter().map(|(_, cell)| cell.symbol()).collect();
            let x = MARGIN + column * CELL_WIDTH;
            let length = text.width() * CELL_WIDTH;
            let mut foreground = palette_index(cell.fg).map_or(text_colour.to_owned(), rgb);
            let mut background = palette_index(cell.bg).map(rgb);
            let is_reversed = cell.modifier.contains(Modifier::REVERSED);
            // A reversed cell's background starts a pixel lower, as the bars do.
            let inset: usize = if is_reversed { 1 } else { 0 };
            if is_reversed {
                background =
                    Some(std::mem::replace(&mut foreground, background.unwrap_or(page_colour.to_owned())));
            }
            if let Some(background) = background {
                let _ = writeln!(
                    shapes,
                    r#"<rect x="{x}" y="{}" width="{length}" height="{}" fill="{background}"/>"#,
                    y + inset,
                    CELL_HEIGHT - inset
                );
            }
            let faded = if cell.modifier.contains(Modifier::DIM) { 0.6 } else { 1.0 };
            let opacity = |opacity: f32| {
                if opacity < 1.0 { format!(r#" opacity="{opacity:.2}""#) } else { String::new() }
            };
            if let Some((left, top, wide, tall, shape_opacity)) = shape(cell.symbol()) {
                let x = x as f32 + left;
                let y = y as f32 + top;
                let wide = wide * run.len() as f32;
                let opacity = opacity(shape_opacity * faded);
                let _ = writeln!(
                    shapes,
                    r#"<rect x="{x}" y="{y}" width="{wide}" height="{tall}" fill="{foreground}"{opacity}/>"#
                );
            } else if cell.symbol() != " " {
                let text = xml_text(&text);
                let bold = if cell.modifier.contains(Modifier::BOLD) { r#" font-weight="bold""# } else { "" };
                let _ = writeln!(
                    texts,
                    r#"<text x="{x}" y="{}" textLength="{length}" fill="{foreground}"{bold}{}>{text}</text>"#,
                    y + BASELINE,
                    opacity(faded)
                );
            }
        }
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">
<rect width="{width}" height="{height}" rx="8" fill="{page_colour}"/>
<g shape-rendering="crispEdges">
{shapes}</g>
<g font-family="'DejaVu Sans Mono', Menlo, Consolas, monospace" font-size="15">
{texts}</g>
</svg>
"#
    )
}
