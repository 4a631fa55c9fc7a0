//! Draws the Stacks panel's flame graph, and the line about its chosen box.
//!
//! A stack's *weight* is what the chosen metric, such as CPU time or time off the CPU, sums to for it. `Code` is a
//! trace's stacks, with the function names that have been found for them. A *step* is one function of a stack frame,
//! which has several if calls were inlined.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use runlane_analysis::code::{Code, Flame, FlameNode};
use unicode_width::UnicodeWidthStr;

use super::graph::{FlameView, PlacedBox};
use super::profile::{Matches, Profile};
use crate::report::code::{function_name, steps_in};
use crate::report::text::{padded, shortened, shortened_within};
use crate::report::units;
use crate::ui::draw::canvas::ScreenRow;
use crate::ui::theme;

fn name(code: &Code, node: FlameNode) -> String {
    if node.depth == 0 { "all".to_owned() } else { function_name(code, node.function) }
}

/// A box's colour. A function keeps its shade wherever it appears, and one with no name has its module's.
fn colour(code: &Code, node: FlameNode) -> Color {
    let Some(function) = node.function.map(|function| &code.functions[function]) else { return theme::DIM };
    let is_mostly_off_cpu = node.weight.off_cpu > node.weight.total / 2;
    let [on_cpu_shades, off_cpu_shades] = theme::FLAMES;
    let [user_shades, kernel_shades] = if is_mostly_off_cpu { off_cpu_shades } else { on_cpu_shades };
    let shades = if function.layer.is_kernel() { kernel_shades } else { user_shades };
    let shade = if function.is_named {
        crc32fast::hash(function.name.as_bytes())
    } else {
        function.module.unwrap_or(0)
    };
    Color::Indexed(shades[shade as usize % shades.len()])
}

/// Shortens a function's name to `room`, keeping the part that best tells it from its neighbours.
pub fn fitted(name: &str, room: usize) -> String {
    const MIN_FOR_BOTH_ENDS: usize = 16;
    if name.width() <= room {
        return name.to_owned();
    }
    // `last` is the name without its generic arguments and its path.
    let outer = name.split('<').next().filter(|outer| !outer.is_empty()).unwrap_or(name);
    let last = outer.rsplit("::").next().unwrap_or(outer).trim_start_matches('_');
    // A frame with no symbol is named `module+0x…`.
    match name.rsplit_once("+0x") {
        _ if room >= MIN_FOR_BOTH_ENDS => shortened_within(name, room),
        Some((module, _)) => shortened(module, room),
        None => shortened(last, room),
    }
}

pub fn boxes(
    profile: &Profile,
    flame: &Flame,
    graph: &FlameView,
    matches: Option<&Matches>,
    area: Rect,
    buffer: &mut Buffer,
) {
    let code = profile.code();
    let align_right = false;
    for PlacedBox { node: number, row, columns } in graph.shown(flame) {
        let node = flame.node(number);
        let is_chosen = number == graph.chosen;
        let is_match = match (matches, node.function) {
            (Some(matches), Some(function)) => matches.functions[function.at()],
            _ => false,
        };
        // A blank cell at the end parts a box from its neighbour, if the box can spare one.
        let gap = if columns.len() > 3 && columns.end < graph.columns { 1 } else { 0 };
        let width = columns.len() - gap;
        let lead = if is_chosen {
            "▸"
        } else if is_match {
            "•"
        } else if width > 8 {
            " "
        } else {
            ""
        };
        let room = width.saturating_sub(lead.chars().count());
        let mut text = if room >= 4 { fitted(&name(code, node), room) } else { String::new() };
        let share = profile.scale().share(node.weight.total);
        if text.width() + share.len() + 3 <= room {
            text = format!("{}{share} ", padded(&text, room - share.len() - 1, align_right));
        }
        let style = if is_chosen {
            Style::new().fg(theme::LIT).bold().reversed()
        } else if is_match {
            Style::new().fg(theme::READY).reversed()
        } else if node.depth < flame.node(graph.zoom).depth {
            // The callers of the zoomed box are not to scale.
            Style::new().fg(theme::DIM).bg(theme::BAND)
        } else {
            Style::new().fg(colour(code, node)).reversed()
        };
        ScreenRow::of(area, row, buffer).write(
            columns.start,
            &padded(&format!("{lead}{text}"), width, align_right),
            Style::reset().patch(style),
        );
    }
}

/// The line under the graph: the chosen box's name, figures and source.
pub fn about_chosen(profile: &Profile, flame: &Flame, graph: &FlameView) -> Line<'static> {
    let code = profile.code();
    let scale = profile.scale();
    let node = flame.node(graph.chosen);
    let step =
        node.frame.and_then(|frame| steps_in(code, frame).find(|step| Some(step.function) == node.function));
    let mut figures = format!("  {} ({})", scale.amount(node.weight.total), scale.share(node.weight.total));
    figures += &format!(
        " · self {} · count {}",
        scale.amount(flame.self_weight(graph.chosen)),
        units::count(node.weight.count)
    );
    if node.weight.off_cpu > 0 {
        figures += &format!(" · longest {}", scale.amount(node.weight.max));
    }
    let origin = step.map(|step| format!("  {}", step.origin(code))).unwrap_or_default();
    let name = shortened_within(
        &name(code, node),
        graph.columns.saturating_sub(figures.len()).max(graph.columns / 3),
    );
    Line::from(vec![name.fg(theme::LIT).bold(), figures.into(), origin.fg(theme::DIM)])
}

/// Hints at what lies beyond the boxes on screen.
pub fn hints(flame: &Flame, graph: &FlameView) -> Line<'static> {
    let hints = [
        (graph.top > 0, "↑ more"),
        (graph.goes_on_below(flame), "↓ more"),
        (graph.zoom != 0, "Backspace zooms out"),
    ];
    let hints: Vec<&str> = hints.into_iter().filter_map(|(holds, hint)| holds.then_some(hint)).collect();
    hints.join("  ").fg(theme::DIM).into()
}

/// The chosen box, its callers and its heaviest callees, as lines for the clipboard.
pub fn text(profile: &Profile, flame: &Flame, graph: &FlameView) -> Vec<String> {
    const MAX_CALLEES: usize = 20;
    let mut nodes: Vec<u32> = flame.ancestry(graph.chosen).chain([0]).collect();
    nodes.reverse();
    let scale = profile.scale();
    let line = |node: FlameNode, lead: &str| {
        format!(
            "{:>9} {:>6}  {lead}{}",
            scale.amount(node.weight.total),
            scale.share(node.weight.total),
            name(profile.code(), node)
        )
    };
    let callees =
        flame.children(graph.chosen).iter().take(MAX_CALLEES).map(|&node| line(flame.node(node), "  - "));
    nodes.into_iter().map(|node| line(flame.node(node), "")).chain(callees).collect()
}
