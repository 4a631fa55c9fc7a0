//! The Difference panel: both sides of a comparison as one flame graph. A colour and arrows say which way each box went.
//!
//! Two traces, or two marked ranges of one trace, are being compared. Each is a *side*, before or after, with a pane of
//! its own. A box's *rates* are its time per second on each side. Node 0 is the root.

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use runlane_analysis::code::Weighing;
use runlane_analysis::compare::{AFTER, BEFORE, Difference};
use unicode_width::UnicodeWidthStr;

use super::graph::{FlameView, PlacedBox};
use super::{OTHER_LINES, paint};
use crate::report::changes::{rate, ratio};
use crate::report::code::{NO_STACK, module_label};
use crate::report::text::{printable, shortened, shortened_within};
use crate::ui::draw::canvas::ScreenRow;
use crate::ui::keys::{Action, Binding, bind};
use crate::ui::pane::PaneContext;
use crate::ui::pane::paired::Compared;
use crate::ui::panels::{Panel, Reply};
use crate::ui::theme;

/// A box is shown as changed only if one side has this many percent more than the other.
const MIN_PERCENT: u64 = 25;
/// The sides must also differ by one part in this many of the whole, or a few stray samples would light up the graph.
const MIN_DIVISOR: u64 = 200;
/// A changed box repeats its arrow every this many columns.
const SIGN_SPACING: usize = 4;
const MAX_COPIED_CALLEES: usize = 20;

pub fn panel() -> Box<dyn Panel> {
    Box::new(DifferencePanel::default())
}

#[derive(Default)]
struct DifferencePanel {
    compared: Option<Arc<Compared>>,
    /// The index of the difference on show. There is one for each way to weigh stacks that both sides have.
    shown_index: usize,
    graph: FlameView,
}

fn name(difference: &Difference, node: u32) -> String {
    match difference.flame.node(node).function {
        Some(function) => printable(module_label(Some(&difference.names[function.at()]))),
        None if node == 0 => "all".to_owned(),
        None => NO_STACK.to_owned(),
    }
}

/// A node's rates on both sides, as in `12 ms/s → 340 ms/s (28x)`.
fn figures(difference: &Difference, node: u32) -> String {
    let rates = difference.rates[node as usize];
    format!("{} → {} ({})", rate(rates[BEFORE]), rate(rates[AFTER]), ratio(rates))
}

/// The arrow and the colour of a box with these rates, if it changed notably.
fn trend([before, after]: [u64; 2], whole: u64) -> Option<(char, Color)> {
    let is_notable =
        before.abs_diff(after) > (before.min(after) / 100 * MIN_PERCENT).max(whole / MIN_DIVISOR);
    is_notable.then_some(if after > before { ('▲', theme::READY) } else { ('▼', theme::RUNNING) })
}

impl DifferencePanel {
    fn difference(&self) -> Option<&Difference> {
        self.compared.as_ref()?.differences.get(self.shown_index)
    }

    /// Chooses the box that grew most by itself, rather than in its callees.
    fn start_at_the_growth(&mut self) {
        let Some(compared) = self.compared.clone() else { return };
        let Some(Difference { flame, rates, .. }) = compared.differences.get(self.shown_index) else {
            return;
        };
        let growth =
            |node: u32| i128::from(rates[node as usize][AFTER]) - i128::from(rates[node as usize][BEFORE]);
        let own_growth = |&node: &u32| {
            growth(node) - flame.children(node).iter().map(|&child| growth(child)).sum::<i128>()
        };
        let most_grown = (0..flame.node_count() as u32).rev().max_by_key(own_growth).unwrap_or(0);
        // The choice moves up to the outermost caller with the same rates, since below the program's own function there
        // is often only the way into the kernel.
        let is_alike = |&node: &u32| rates[node as usize] == rates[most_grown as usize];
        let outermost = flame.ancestry(most_grown).take_while(is_alike).last();
        self.graph.zoom = 0;
        self.graph.top = 0;
        self.graph.choose(flame, outermost.unwrap_or(0));
    }

    fn draw_box(
        &self,
        difference: &Difference,
        PlacedBox { node, row, columns }: PlacedBox,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let rates = difference.rates[node as usize];
        let is_chosen = node == self.graph.chosen;
        // A blank cell at the end parts a box from its neighbour, if the box can spare one.
        let gap = if columns.len() > 3 && columns.end < self.graph.columns { 1 } else { 0 };
        let width = columns.len() - gap;
        let (sign, colour) = trend(rates, difference.flame.node(0).weight.total).unwrap_or((' ', theme::DIM));
        // The arrow and a trailing space take two columns, and the chosen box's marker takes a third.
        let room = width.saturating_sub(if is_chosen { 3 } else { 2 });
        let mut text = if room >= 4 { paint::fitted(&name(difference, node), room) } else { String::new() };
        if sign != ' ' && text.width() + ratio(rates).len() + 2 <= room {
            text = format!("{text} {}", ratio(rates));
        }
        let lead = if is_chosen { "▸" } else { "" };
        let label = if text.is_empty() { lead.to_owned() } else { format!("{lead}{sign}{text} ") };
        let fill: String = (label.width()..width)
            .map(|column| if column % SIGN_SPACING == 0 { sign } else { ' ' })
            .collect();
        let style = if is_chosen { Style::new().fg(theme::LIT).bold() } else { Style::new().fg(colour) };
        ScreenRow::of(area, row, buffer).write(
            columns.start,
            &shortened(&(label + &fill), width),
            Style::reset().patch(style.reversed()),
        );
    }

    fn heading(&self, difference: &Difference) -> String {
        let what =
            if difference.of == Weighing::Cpu { "CPU time" } else { "Time off the CPU, without idling" };
        format!("{what}: {}", figures(difference, 0))
    }
}

impl Panel for DifferencePanel {
    fn title(&self) -> &'static str {
        "Difference"
    }

    fn has_tab(&self, context: PaneContext) -> bool {
        let compared = context.pane.paired.as_ref().and_then(|paired| paired.compared.as_ref());
        compared.is_some_and(|compared| !compared.differences.is_empty())
    }

    fn keys(&self) -> Vec<Binding> {
        vec![bind("Enter", Action::Enter, "zoom"), bind("o", Action::PanelKey("weigh"), "metric")]
    }

    fn height(&self, screen: Size, _: PaneContext) -> u16 {
        (screen.height * 2 / 5).clamp(4, 32)
    }

    fn update(&mut self, context: PaneContext, area: Rect) {
        let rows: u32 = area.height.saturating_sub(OTHER_LINES).into();
        let is_resized = self.graph.rows != rows;
        self.graph.rows = rows;
        self.graph.columns = area.width.into();
        let compared = context.pane.paired.as_ref().and_then(|paired| paired.compared.clone());
        if compared.as_ref().map(Arc::as_ptr) != self.compared.as_ref().map(Arc::as_ptr) {
            self.compared = compared;
            self.start_at_the_growth();
        } else if is_resized
            && let Some(difference) =
                compared.as_ref().and_then(|compared| compared.differences.get(self.shown_index))
        {
            self.graph.top = 0;
            self.graph.reveal(&difference.flame);
        }
    }

    fn act(&mut self, action: Action, _: PaneContext) -> Reply {
        let compared = match &self.compared {
            Some(compared) if self.difference().is_some() => Arc::clone(compared),
            _ => return Reply::Ignored,
        };
        match action {
            Action::PanelKey(_) if compared.differences.len() == 1 => {
                return Reply::Say("The two have no other kind of stack in common.".to_owned());
            }
            Action::PanelKey(_) => {
                self.shown_index = (self.shown_index + 1) % compared.differences.len();
                self.start_at_the_growth();
            }
            _ => {
                let is_handled = self.graph.act(action, &compared.differences[self.shown_index].flame);
                if !is_handled {
                    return Reply::Ignored;
                }
            }
        }
        Reply::Handled
    }

    fn click(&mut self, position: Position, _: PaneContext) -> Reply {
        let compared = self.compared.clone();
        // The graph starts under the heading's line.
        if let Some(compared) = &compared
            && let Some(difference) = compared.differences.get(self.shown_index)
            && let Some(row) = position.y.checked_sub(1)
        {
            self.graph.click(&difference.flame, position.x.into(), row.into());
        }
        Reply::Handled
    }

    fn draw(&self, _: PaneContext, area: Rect, buffer: &mut Buffer) {
        let Some(difference) = self.difference() else { return };
        let mut top = ScreenRow::of(area, 0, buffer);
        let end = top.write(0, &self.heading(difference), Style::new().bold());
        let legend = [
            "▲ more".fg(theme::READY),
            "  ▼ less".fg(theme::RUNNING),
            "  width: before + after".fg(theme::DIM),
        ];
        top.line_at_right(end, &Line::from_iter(legend));
        let rows = Rect { y: area.y + 1, height: self.graph.rows as u16, ..area }.intersection(area);
        for shown in self.graph.shown(&difference.flame) {
            self.draw_box(difference, shown, rows, buffer);
        }
        let chosen = self.graph.chosen;
        let mut last = ScreenRow::of(area, usize::from(area.height).saturating_sub(1).max(1), buffer);
        let chosen_name = shortened_within(&name(difference, chosen), self.graph.columns / 2);
        let end = last.line(
            0,
            &Line::from_iter([
                chosen_name.fg(theme::LIT).bold(),
                format!("  {}", figures(difference, chosen)).into(),
            ]),
        );
        last.line_at_right(end, &paint::hints(&difference.flame, &self.graph));
    }

    fn text(&self, _: PaneContext) -> String {
        let Some(difference) = self.difference() else { return String::new() };
        let mut nodes: Vec<(u32, &str)> =
            difference.flame.ancestry(self.graph.chosen).map(|node| (node, "")).collect();
        nodes.reverse();
        nodes.extend(
            difference
                .flame
                .children(self.graph.chosen)
                .iter()
                .take(MAX_COPIED_CALLEES)
                .map(|&node| (node, "  - ")),
        );
        let line = |(node, lead): (u32, &str)| {
            format!("{lead}{}  {}\n", name(difference, node), figures(difference, node))
        };
        format!("{}\n{}", self.heading(difference), nodes.into_iter().map(line).collect::<String>())
    }
}
