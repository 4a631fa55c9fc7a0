//! Chooses a pane's first view: where the command line says, or else at the worst trouble until there are findings.
//!
//! A *trouble* is a long delay (a thread is ready but has no CPU) or a *burn* (a long span in which it mostly runs). A
//! *finding* is a cause of slowness, with its victim, its culprit and its cost.

use runlane_model::tracks::Owner;
use runlane_trace::event::Tid;

use super::{CommandContext, troubles};
use crate::report::info;
use crate::ui::pane::{Selection, Startup};
use crate::ui::panels;

/// Takes the next step of [`Startup`] that has become possible. An error ends the viewer.
pub fn advance(cx: &mut CommandContext) -> Result<(), String> {
    if let Startup::Loading { is_untouched } = cx.pane.startup
        && !cx.document.is_growing()
    {
        let options = &cx.document.options;
        let has_given_position = options.range.is_given()
            || options.at.is_some()
            || options.tid.is_some()
            || cx.pane.paired.is_some();
        cx.pane.startup = if !is_untouched || has_given_position {
            Startup::Over
        } else if cx.timeline.coverage.lacks_switches && cx.document.stacks.is_expected() {
            Startup::AwaitingSamples
        } else {
            cx.pane.findings.is_awaited = true;
            Startup::AwaitingTrouble
        };
        apply_command_line(cx)
            .map_err(|reason| format!("{}: {reason}", cx.document.options.path.display()))?;
        let advice = cx.document.trace.as_ref().and_then(|trace| info::missing_switches(trace, cx.timeline));
        if let Some(advice) = advice {
            cx.shell.say(advice);
        }
    }
    if cx.pane.startup == Startup::AwaitingSamples && cx.document.code().is_some() {
        cx.pane.startup = Startup::Over;
        cx.dock.show(panels::STACKS);
    }
    if cx.pane.startup == Startup::AwaitingTrouble
        && let Some(found) = cx.pane.tour.troubles.fresh_answer(&cx.document.reader)
    {
        cx.pane.startup = Startup::Over;
        if let Some(worst) = found.first().filter(|worst| worst.is_notable()).cloned() {
            troubles::point_at(cx.pane, cx.timeline, &worst);
        }
    }
    Ok(())
}

fn apply_command_line(cx: &mut CommandContext) -> Result<(), String> {
    let options = &cx.document.options;
    let timeline = cx.timeline;
    let pane = &mut *cx.pane;
    if options.range.is_given() {
        let span = options.range.resolve(timeline.clock, pane.view.whole, &cx.document.book.marks)?;
        pane.view.show(if span.nanos() > 0 { span } else { pane.view.whole });
        pane.cursor = span.middle();
        if options.range.mark.is_some() && span.nanos() > 0 {
            pane.selection = Selection::Fixed(span);
            pane.view.frame_selection(span);
        }
    }
    if let Some(at) = options.at {
        pane.move_cursor(at.resolve(timeline.clock)?);
    }
    if let Some(tid) = options.tid {
        let thread =
            timeline.lifetime_at(Tid(tid), pane.cursor).ok_or(format!("no thread has the tid {tid}"))?;
        pane.lanes.show(Owner::Thread(thread), timeline);
    }
    Ok(())
}
