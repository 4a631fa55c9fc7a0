//! The rows of `runlane slices`: one for each slice, or with `--by name`, one for all the slices of each name.
//!
//! A *slice* is a named piece of a program's or the kernel's work. `Activity` stores the slices, and a track's *holder*
//! is the thread, process or CPU that owns it.

use runlane_analysis::activity::slices::{NameTally, states_in};
use runlane_model::activity::{Activity, SliceId, StoredSlice};
use runlane_model::timeline::{Timeline, Totals};

use crate::report::activity;
use crate::report::table::Kind::{Count, Duration, Id, Instant, Text};
use crate::report::table::{Column, Row};

#[derive(Clone)]
pub struct SliceRow<'a> {
    activity: &'a Activity,
    timeline: &'a Timeline,
    slice: StoredSlice<'a>,
    /// The time that the slice's thread spent in each state during the slice, if that is known.
    states: Option<Totals>,
}

impl<'a> SliceRow<'a> {
    pub fn new(activity: &'a Activity, timeline: &'a Timeline, id: SliceId) -> SliceRow<'a> {
        let slice = activity.slice(id);
        SliceRow { activity, timeline, slice, states: states_in(timeline, &slice) }
    }

    fn state(&self, part: fn(&Totals) -> u64) -> serde_json::Value {
        self.states.as_ref().map(part).into()
    }
}

impl Row for SliceRow<'_> {
    fn columns() -> Vec<Column<Self>> {
        vec![
            Column::for_programs("name", |row| row.slice.name.into()),
            Column::new("at_ns", "at", Instant, |row| {
                row.timeline.clock.since_zero(row.slice.span.from).into()
            }),
            Column::new("duration_ns", "length", Duration, |row| row.slice.nanos().into()),
            Column::for_programs("self_ns", |row| row.slice.self_nanos().into()),
            Column::new("running_ns", "running", Duration, |row| row.state(|totals| totals.running)),
            Column::new("ready_ns", "ready", Duration, |row| row.state(Totals::ready)),
            Column::new("waiting_ns", "waiting", Duration, |row| row.state(|totals| totals.waiting)),
            Column::for_programs("unknown_ns", |row| row.state(|totals| totals.unknown)),
            Column::for_programs("tid", |row| row.slice.track.holder.tid.map(|tid| tid.0).into()),
            Column::for_programs("pid", |row| row.slice.track.holder.pid.map(|pid| pid.0).into()),
            Column::for_people("on", Text(22), |row| {
                activity::holder(row.timeline, row.slice.track.holder).into()
            }),
            Column::new("depth", "depth", Id, |row| row.slice.label.depth.into()),
            Column::for_programs("kind", |row| row.slice.label.kind.name().into()),
            Column::for_programs("track", |row| {
                row.slice.track.name.map(|name| row.activity.names.get(name)).into()
            }),
            Column::for_programs("peer_tid", |row| row.slice.peer().map(|(tid, _)| tid.0).into()),
            Column::for_programs("arguments", |row| activity::arguments(&row.slice).into()),
            Column::for_people("name", Text(40), |row| {
                let arguments = activity::arguments(&row.slice)
                    .map(|fields| format!("  {}", activity::fields_text(&fields)));
                format!("{}{}", row.slice.name, arguments.unwrap_or_default()).into()
            }),
        ]
    }
}

#[derive(Clone, Copy)]
pub struct SliceNameRow<'a> {
    pub activity: &'a Activity,
    pub tally: &'a NameTally,
}

impl SliceNameRow<'_> {
    /// A statistic of the slices' lengths, or null if no slice of this name has ended.
    fn length(&self, nanos: u64) -> serde_json::Value {
        if self.tally.count > 0 { nanos.into() } else { serde_json::Value::Null }
    }
}

impl Row for SliceNameRow<'_> {
    fn columns() -> Vec<Column<Self>> {
        vec![
            Column::for_programs("name", |row| row.activity.names.get(row.tally.name).into()),
            Column::new("count", "count", Count, |row| row.tally.count.into()),
            Column::new("total_ns", "total", Duration, |row| row.tally.total.into()),
            Column::new("self_ns", "self", Duration, |row| row.tally.own.into()),
            Column::new("p50_ns", "median", Duration, |row| row.length(row.tally.median)),
            Column::new("p99_ns", "p99", Duration, |row| row.length(row.tally.p99)),
            Column::new("max_ns", "longest", Duration, |row| row.length(row.tally.longest)),
            Column::for_programs("min_ns", |row| row.length(row.tally.shortest)),
            Column::for_programs("left_open", |row| row.tally.left_open.into()),
            Column::for_people("histogram", Text(12), |row| activity::histogram(row.tally).into()),
            Column::for_people("name", Text(32), |row| {
                let open = if row.tally.left_open > 0 {
                    format!("  ({} with no end)", row.tally.left_open)
                } else {
                    String::new()
                };
                format!("{}{open}", row.activity.names.get(row.tally.name)).into()
            }),
        ]
    }
}
