//! The part of `runlane info` that counts everything in a file, and says where runlane shows each kind of event.
//!
//! *Activity* is a trace's slices, counters, interrupts and disk requests. Its *leftovers* are the events that fit in
//! no track, such as an end with no beginning.

use runlane_model::activity::Activity;
use runlane_model::load::sections;
use runlane_trace::base::error::{Error, Fallible};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::format::listing::ShownIn;
use runlane_trace::stream::{EventKind, Trace};
use serde_json::{Value, json};

use super::activity::{counts, leftover_labels, leftovers_note, slices_left_open};
use super::text::printable;
use super::units;

/// The kinds of event and other records in a trace file, with their counts.
pub struct Inventory {
    events: Vec<EventKind>,
    /// The names and counts of records that not even `runlane events` lists.
    unlisted: Vec<(String, u64)>,
}

impl Inventory {
    /// Counts the file's contents. Unless the counts are cached, the first call for a trace reads the whole file.
    pub fn of(trace: &Trace, monitor: &Monitor) -> Result<Inventory, Error> {
        let read = || -> Fallible<Inventory> {
            let count = || trace.catalog(monitor).map(|catalog| catalog.kinds.clone());
            let events = sections::fetch_or_read(trace, "events", monitor, count, |_| Default::default())?;
            Ok(Inventory { events, unlisted: trace.opened(monitor)?.reader.unlisted() })
        };
        read().map_err(|kind| kind.at(trace.path()))
    }

    pub fn json(&self) -> Value {
        let listed = self
            .events
            .iter()
            .map(|kind| json!({"name": kind.name, "count": kind.count, "shown_in": kind.shown.name()}));
        let unlisted =
            self.unlisted.iter().map(|(name, count)| json!({"name": name, "count": count, "shown_in": null}));
        listed.chain(unlisted).collect()
    }

    /// Labelled lines for `info`: the events that are drawn, those that are only listed, and the unlisted records.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let entry = |name: &str, count: u64| format!("{} ({})", printable(name), units::count(count));
        let entries_where = |is_member: &dyn Fn(ShownIn) -> bool| -> Vec<String> {
            self.events
                .iter()
                .filter(|kind| is_member(kind.shown))
                .map(|kind| entry(&kind.name, kind.count))
                .collect()
        };
        let groups = [
            ("drawn", entries_where(&|shown| shown != ShownIn::OnlyListed)),
            ("listed", entries_where(&|shown| shown == ShownIn::OnlyListed)),
            ("not shown", self.unlisted.iter().map(|(name, count)| entry(name, *count)).collect()),
        ];
        groups
            .into_iter()
            .filter(|(_, entries)| !entries.is_empty())
            .map(|(label, entries)| (label, entries.join(", ")))
            .collect()
    }
}

pub fn tracks_json(activity: &Activity) -> Value {
    let mut tracks = json!({
        "slices": activity.slice_count(),
        "slices_left_open": slices_left_open(activity),
        "counters": activity.counters.len(),
        "counter_values": activity.counters.iter().map(|counter| counter.values.len()).sum::<usize>(),
        "interrupts": activity.interrupts.count(),
        "disk_requests": activity.disks.requests.len(),
    });
    tracks["left_out"] = activity
        .leftovers
        .iter()
        .map(|(&kind, &count)| {
            let (json_key, _) = leftover_labels(kind);
            (json_key, count)
        })
        .collect();
    tracks
}

/// Labelled lines for `info`: how much activity the trace has, and what was left out.
pub fn tracks_facts(activity: &Activity) -> Vec<(&'static str, String)> {
    let mut facts = Vec::new();
    if !activity.is_empty() {
        let mut text = counts(activity).join(", ");
        let left_open = slices_left_open(activity);
        if left_open > 0 {
            text += &format!("; no end is recorded for {}", units::counted(left_open, "slice"));
        }
        facts.push(("tracks", text));
    }
    if let Some(note) = leftovers_note(activity) {
        facts.push(("note", note));
    }
    facts
}
