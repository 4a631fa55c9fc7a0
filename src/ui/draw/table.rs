//! The rows of a list panel.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::widgets::{Paragraph, Widget, Wrap};
use unicode_width::UnicodeWidthStr;

use super::canvas::ScreenRow;
use crate::report::table::{Heading, Kind};
use crate::report::text::{padded, shortened_within};
use crate::ui::theme;

const GAP: usize = 2;

pub struct TableView<'a> {
    pub heading: &'a str,
    /// `3 of 100`, if not all rows are on screen.
    pub position: Option<String>,
    pub headings: &'a [Heading],
    pub sorted_by: &'a str,
    /// Those on screen.
    pub rows: Vec<Vec<String>>,
    pub chosen: usize,
    pub footer: Option<&'a str>,
}

struct Fitted {
    /// Its place in a row.
    at: usize,
    heading: Heading,
    width: usize,
}

/// The columns that fit. The sorted one always does.
fn fitted(view: &TableView, room: usize) -> Vec<Fitted> {
    let measure = |(at, &heading): (usize, &Heading)| {
        let widest = view.rows.iter().map(|row| row[at].width()).max().unwrap_or(0);
        let width = match heading.kind {
            Kind::Text(most) => widest.min(most),
            Kind::Duration => widest.max(7),
            _ => widest,
        };
        Fitted {
            at,
            heading,
            width: width.max(heading.title.len() + usize::from(heading.title == view.sorted_by)),
        }
    };
    let mut columns: Vec<Fitted> = view.headings.iter().enumerate().map(measure).collect();
    let used = |columns: &[Fitted]| columns.iter().map(|column| column.width + GAP).sum::<usize>();
    let is_spare = |column: &Fitted| column.heading.title != view.sorted_by && column.heading.is_numeric();
    while used(&columns) > room + GAP
        && let Some(spare) = columns.iter().rposition(is_spare)
    {
        columns.remove(spare);
    }
    let spare_room = (room + GAP).saturating_sub(used(&columns));
    if let Some(last) = columns.last_mut().filter(|column| !column.heading.is_numeric()) {
        last.width += spare_room;
    }
    columns
}

pub fn draw(view: &TableView, area: Rect, buffer: &mut Buffer) {
    let mut top = ScreenRow::of(area, 0, buffer);
    let end = top.write(0, view.heading, Style::new().bold());
    if let Some(position) = &view.position {
        top.line_at_right(end, &position.as_str().fg(theme::DIM).into());
    }
    if !view.rows.is_empty() {
        draw_rows(view, area, buffer);
    }
    if let Some(footer) = view.footer {
        let used = (view.rows.len() + 1 + usize::from(!view.rows.is_empty())).min(area.height.into()) as u16;
        let rest = Rect { y: area.y + used, height: area.height - used, ..area };
        Paragraph::new(footer).wrap(Wrap { trim: false }).render(rest, buffer);
    }
}

fn draw_rows(view: &TableView, area: Rect, buffer: &mut Buffer) {
    let dim = Style::new().fg(theme::DIM);
    let accent = Style::new().fg(theme::ACCENT);
    let mut x = 1;
    for Fitted { at, heading, width } in fitted(view, usize::from(area.width).saturating_sub(1)) {
        let (title, style) = if heading.title == view.sorted_by {
            (format!("▾{}", heading.title), dim.bold())
        } else {
            (heading.title.to_owned(), dim)
        };
        ScreenRow::of(area, 1, buffer).write(x, &padded(&title, width, heading.is_numeric()), style);
        // The last column is prose, and the others are names.
        let is_last = at + 1 == view.headings.len();
        for (number, row) in view.rows.iter().enumerate() {
            let text = if is_last { row[at].clone() } else { shortened_within(&row[at], width) };
            let style = match text.as_str() {
                _ if number == view.chosen => accent.bold(),
                "0" | "-" => dim,
                _ => Style::new(),
            };
            ScreenRow::of(area, 2 + number, buffer).write(
                x,
                &padded(&text, width, heading.is_numeric()),
                style,
            );
        }
        x += width + GAP;
    }
    ScreenRow::of(area, 2 + view.chosen, buffer).put(0, '▌', accent);
}
