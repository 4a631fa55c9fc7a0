//! Commands that step through the *findings*, the causes of slowness, in the order of the Findings panel. A *rank* is
//! an index into them.

use super::{CommandContext, findings};
use crate::report::findings::subjects;
use crate::ui::keys::Direction;

pub fn go_to_first(cx: &mut CommandContext) {
    await_rank(cx, 0);
}

pub fn go_to_neighbour(cx: &mut CommandContext, direction: Direction) {
    match (cx.pane.tour.visited, direction) {
        (None, _) => await_rank(cx, 0),
        (Some((rank, _)), Direction::Next) => await_rank(cx, rank + 1),
        (Some((0, _)), Direction::Previous) => {
            cx.shell.say("That was the first finding. n goes to the next.")
        }
        (Some((rank, _)), Direction::Previous) => await_rank(cx, rank - 1),
    }
}

fn await_rank(cx: &mut CommandContext, rank: usize) {
    cx.pane.findings.ask(None);
    cx.pane.findings.resume();
    cx.pane.findings.follow(cx.pane.lanes.filter(), cx.document);
    cx.pane.tour.awaited = Some(rank);
    go_to_awaited(cx);
}

/// Goes to the finding that the user asked for, as soon as the findings have been worked out.
pub fn go_to_awaited(cx: &mut CommandContext) {
    let (Some(rank), Some(answer)) = (cx.pane.tour.awaited, cx.pane.findings.answer()) else { return };
    let count = answer.explanation.findings.len();
    let why_none = subjects::why_no_findings(&answer.loaded(cx.timeline), &answer.explanation);
    cx.pane.tour.awaited = None;
    if count == 0 {
        cx.shell.say(format!("{why_none} The Delays panel lists the longest delays."));
    } else if rank >= count {
        cx.shell.say(
            "That was the last finding. ! goes back to the first, and the Delays panel lists single delays.",
        );
    } else {
        // While a trace grows, the finding may lie beyond what the view has taken note of.
        cx.pane.view.adapt(cx.document.extent(cx.timeline), cx.pane.view.columns);
        cx.dock.close();
        findings::zoom_to(cx, rank);
        cx.pane.tour.visited = Some((rank, cx.pane.cursor));
    }
}
