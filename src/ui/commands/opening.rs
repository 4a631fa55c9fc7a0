//! A pane's first place: where the command line says, or else at the worst trouble until there are findings.

use runlane_model::timeline::tracks::Owner;
use runlane_trace::event::Tid;

use super::{Desk, troubles};
use crate::report::info;
use crate::ui::pane::{Opening, Selection};
use crate::ui::panels;

pub fn advance(desk: &mut Desk) -> Result<(), String> {
    if let Opening::Loading { is_untouched } = desk.pane.opening
        && !desk.document.is_growing()
    {
        let options = &desk.document.options;
        let is_placed = options.range.is_given()
            || options.at.is_some()
            || options.tid.is_some()
            || desk.pane.paired.is_some();
        desk.pane.opening = match desk.timeline.coverage.lacks_switches && desk.document.stacks.is_expected()
        {
            _ if !is_untouched || is_placed => Opening::Over,
            true => Opening::AwaitingSamples,
            false => Opening::AwaitingTrouble,
        };
        desk.pane.inquiry.is_awaited |= desk.pane.opening == Opening::AwaitingTrouble;
        apply_command_line(desk)
            .map_err(|reason| format!("{}: {reason}", desk.document.options.path.display()))?;
        let advice =
            desk.document.trace.as_ref().and_then(|trace| info::missing_switches(trace, desk.timeline));
        if let Some(advice) = advice {
            desk.shell.say(advice);
        }
    }
    if desk.pane.opening == Opening::AwaitingSamples && desk.document.code().is_some() {
        desk.pane.opening = Opening::Over;
        desk.dock.show(panels::STACKS);
    }
    if desk.pane.opening == Opening::AwaitingTrouble
        && let Some(found) = desk.pane.tour.troubles.fresh_answer(&desk.document.reading)
    {
        desk.pane.opening = Opening::Over;
        if let Some(worst) = found.first().filter(|worst| worst.is_notable()).cloned() {
            troubles::point_at(desk.pane, desk.timeline, &worst);
        }
    }
    Ok(())
}

fn apply_command_line(desk: &mut Desk) -> Result<(), String> {
    let options = &desk.document.options;
    let timeline = desk.timeline;
    let pane = &mut *desk.pane;
    if options.range.is_given() {
        let span = options.range.resolve(timeline.clock, pane.view.whole, &desk.document.book.marks)?;
        pane.view.show(if span.nanos() > 0 { span } else { pane.view.whole });
        pane.cursor = span.middle();
        if options.range.mark.is_some() && span.nanos() > 0 {
            pane.selection = Selection::Fixed(span);
            pane.view.frame(span, 80);
        }
    }
    if let Some(at) = options.at {
        pane.move_cursor(at.resolve(timeline.clock)?);
    }
    if let Some(tid) = options.tid {
        let thread =
            timeline.lifetime_at(Tid(tid), pane.cursor).ok_or(format!("no thread has the tid {tid}"))?;
        pane.lanes.show(Owner::Thread(thread));
    }
    Ok(())
}
