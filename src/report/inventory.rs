//! All that a file holds, with counts, and where runlane shows each kind.

use runlane_model::activity::Activity;
use runlane_model::load::sections;
use runlane_trace::base::error::{Error, Fallible};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::format::listing::Shown;
use runlane_trace::stream::{EventKind, Trace};
use serde_json::{Value, json};

use super::text::printable;
use super::{activity, units};

pub struct Inventory {
    events: Vec<EventKind>,
    /// What is not even listed as events.
    unlisted: Vec<(String, u64)>,
}

impl Inventory {
    /// Unless it is cached, the first call for a trace reads the whole file.
    pub fn of(trace: &Trace, monitor: &Monitor) -> Result<Inventory, Error> {
        let take = || -> Fallible<Inventory> {
            let count = || trace.catalog(monitor).map(|catalog| catalog.kinds.clone());
            let events = sections::fetch_or_read(trace, "events", monitor, count, |_| Default::default())?;
            Ok(Inventory { events, unlisted: trace.opened(monitor)?.reader.unlisted() })
        };
        take().map_err(|kind| kind.at(trace.path()))
    }

    pub fn json(&self) -> Value {
        let listed = self
            .events
            .iter()
            .map(|kind| json!({"name": kind.name, "count": kind.count, "shown_in": kind.shown.name()}));
        listed
            .chain(
                self.unlisted
                    .iter()
                    .map(|(name, count)| json!({"name": name, "count": count, "shown_in": null})),
            )
            .collect()
    }

    /// Labels with their values.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let entry = |name: &str, count: u64| format!("{} ({})", printable(name), units::count(count));
        let group = |is_member: &dyn Fn(Shown) -> bool| -> Vec<String> {
            self.events
                .iter()
                .filter(|kind| is_member(kind.shown))
                .map(|kind| entry(&kind.name, kind.count))
                .collect()
        };
        let groups = [
            ("drawn", group(&|shown| shown != Shown::OnlyListed)),
            ("listed", group(&|shown| shown == Shown::OnlyListed)),
            ("not shown", self.unlisted.iter().map(|(name, count)| entry(name, *count)).collect()),
        ];
        groups
            .into_iter()
            .filter(|(_, entries)| !entries.is_empty())
            .map(|(label, entries)| (label, entries.join(", ")))
            .collect()
    }
}

pub fn tracks_json(all: &Activity) -> Value {
    let mut tracks = json!({
        "slices": all.slice_count(),
        "slices_left_open": activity::left_open(all),
        "counters": all.counters.len(),
        "counter_values": all.counters.iter().map(|counter| counter.values.len()).sum::<usize>(),
        "interrupts": all.interrupts.count(),
        "disk_requests": all.disks.requests.len(),
    });
    tracks["left_out"] =
        all.leftovers.iter().map(|(&kind, &count)| (activity::leftover(kind).0, count)).collect();
    tracks
}

pub fn tracks_facts(all: &Activity) -> Vec<(&'static str, String)> {
    let open = Some(activity::left_open(all))
        .filter(|&count| count > 0)
        .map(|count| format!("; no end is recorded for {}", units::counted(count, "slice")));
    let tracks =
        (!all.is_empty()).then(|| ("tracks", activity::counts(all).join(", ") + &open.unwrap_or_default()));
    tracks.into_iter().chain(activity::leftovers(all).map(|note| ("note", note))).collect()
}
