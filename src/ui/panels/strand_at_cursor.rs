//! What Details says of the slice, request, interrupt or counter at the cursor.

use runlane_model::activity::{Activity, SliceId};
use runlane_trace::event::{Level, Span};

use crate::report::activity;
use crate::report::explain::Account;
use crate::ui::pane::Context;
use crate::ui::pane::lanes::Strand;

pub fn account(strand: Strand, all: &Activity, Context { timeline, pane, .. }: Context) -> Account {
    let cell = pane.cursor_cell();
    let item = strand.item_at(all, pane.cursor, Span::new(cell.from, cell.to.shifted(-1)));
    let nothing = |noun: &str| Account {
        headline: format!("No {noun} here"),
        exact: String::new(),
        more: "The . key goes to the next. Enter selects one, and Space folds or unfolds the rows."
            .to_owned(),
    };
    match (strand, item) {
        (Strand::Slices { track, row }, Some((at, _))) => {
            activity::slice(all, timeline, &all.slice(SliceId { track, row, at: at as u32 }))
        }
        (Strand::Slices { .. }, None) => nothing("slice"),
        (Strand::Disk { device, row }, Some((at, _))) => {
            let place = all.disks.devices[device as usize].rows[row as usize].label(at);
            activity::request(all, timeline, &all.disks.requests[place as usize])
        }
        (Strand::Disk { .. }, None) => nothing("request"),
        (Strand::Interrupts { cpu }, item) => {
            const MAX_NAMED: usize = 4;
            let holds = |outer: Span| {
                all.interrupts.cpus[cpu as usize].all_in(outer).filter(move |&(inner, _)| outer.holds(inner))
            };
            let nested: Vec<(Span, u16)> =
                item.into_iter().flat_map(|(_, outer)| holds(outer)).take(MAX_NAMED).collect();
            activity::interrupts(all, timeline, cpu, &nested).unwrap_or_else(|| Account {
                more: "The . key goes to the next.".to_owned(),
                ..nothing("interrupt")
            })
        }
        (Strand::Counter(counter), _) => {
            let counter = &all.counters[counter as usize];
            let step = counter
                .values
                .step_at(pane.cursor)
                .map(|(span, value)| (Span::new(span.from, span.to.min(pane.view.whole.to)), value));
            let value = |value: Level| activity::counter_value(all, counter, value);
            let in_cell = counter.values.bounds_in(cell).filter(|bounds| bounds.least != bounds.greatest);
            let more = in_cell.map(|bounds| {
                format!(
                    "Within this cell it runs from {} to {}.",
                    value(bounds.least),
                    value(bounds.greatest)
                )
            });
            Account { more: more.unwrap_or_default(), ..activity::counter(all, timeline, counter, step) }
        }
    }
}
