//! Chooses a pane's first view: where the command line says, or else on its *findings*, the causes of slowness.

use runlane_model::tracks::Owner;
use runlane_trace::event::Tid;

use super::CommandContext;
use crate::report::info;
use crate::ui::pane::{Selection, Startup};

/// Takes the next step of [`Startup`] that has become possible. An error ends the viewer.
pub fn advance(cx: &mut CommandContext) -> Result<(), String> {
    if let Startup::Loading { is_untouched } = cx.pane.startup
        && !cx.document.is_growing()
        && !cx.document.options.is_live
    {
        let options = &cx.document.options;
        let has_given_position = options.range.is_given()
            || options.at.is_some()
            || options.tid.is_some()
            || cx.pane.paired.is_some();
        cx.pane.startup = Startup::Over;
        cx.pane.findings.is_awaited = is_untouched && !has_given_position;
        apply_command_line(cx)
            .map_err(|reason| format!("{}: {reason}", cx.document.options.path.display()))?;
        let advice = cx.document.trace.as_ref().and_then(|trace| info::missing_switches(trace, cx.timeline));
        if let Some(advice) = advice {
            cx.shell.say(advice);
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
