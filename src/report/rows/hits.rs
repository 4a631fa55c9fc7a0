//! The rows of the viewer's search results.
//!
//! A *hit* is one result. *Activity* is a trace's slices, counters, interrupts and disk requests. A `Holder` is the
//! thread, process or CPU that something belongs to.

use runlane_model::activity::{Activity, Holder};
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Tid, Time};

use crate::report::activity::{self, fields_text};
use crate::report::table::Kind::{Duration, Instant, Text};
use crate::report::table::{Column, Row};
use crate::search::Hit;

#[derive(Clone, Copy)]
pub struct HitRow<'a> {
    pub activity: &'a Activity,
    pub timeline: &'a Timeline,
    pub hit: &'a Hit,
}

impl HitRow<'_> {
    /// Names the thread, process or CPU that the hit belongs to.
    pub fn whose(&self) -> String {
        let holder_of_tid = |tid: Option<Tid>, time: Time| {
            let tid = tid.filter(|&tid| tid != Tid::IDLE);
            Holder {
                tid,
                thread: tid.and_then(|tid| self.activity.threads.at(tid, time)),
                ..Holder::default()
            }
        };
        let holder = match self.hit {
            &(Hit::Thread(thread) | Hit::Function(_, thread, _) | Hit::Call(thread, ..)) => {
                Holder { thread: Some(thread), ..Holder::default() }
            }
            &Hit::Counter(counter) => self.activity.counters[counter as usize].holder,
            &Hit::Slice(id, _) => self.activity.slice(id).track.holder,
            &Hit::Mark(index, time) => holder_of_tid(self.timeline.recorded_marks[index].thread, time),
            Hit::Event(event) => Holder { cpu: event.cpu, ..holder_of_tid(event.tid, event.time) },
        };
        activity::holder(self.timeline, holder)
    }

    /// The hit's name or text, with any fields. It has not been made printable.
    pub fn what(&self) -> String {
        match self.hit {
            Hit::Thread(_) => String::new(),
            &Hit::Counter(counter) => {
                self.activity.names.get(self.activity.counters[counter as usize].name).to_owned()
            }
            &Hit::Slice(id, _) => {
                let slice = self.activity.slice(id);
                activity::arguments(&slice).map_or(slice.name.to_owned(), |fields| {
                    format!("{} {}", slice.name, fields_text(&fields))
                })
            }
            &Hit::Mark(index, _) => self.timeline.recorded_marks[index].text.clone(),
            Hit::Function(name, ..) => name.to_string(),
            &Hit::Call(_, id, _) => {
                let call = self.activity.calls.get(id);
                let names = [call.name, call.object, call.holder_name].into_iter().flatten();
                names.map(|name| self.activity.names.get(name)).collect::<Vec<_>>().join(" ")
            }
            Hit::Event(event) => format!("{} {}", event.name, fields_text(&event.fields)),
        }
    }
}

impl Row for HitRow<'_> {
    fn columns() -> Vec<Column<Self>> {
        vec![
            Column::for_people("at", Instant, |row| {
                row.hit.time().map(|time| row.timeline.clock.since_zero(time)).into()
            }),
            Column::for_people("length", Duration, |row| match *row.hit {
                Hit::Slice(id, _) => row.activity.slice(id).nanos().into(),
                Hit::Function(_, _, span) if span.nanos() > 0 => span.nanos().into(),
                _ => serde_json::Value::Null,
            }),
            Column::for_people("kind", Text(8), |row| row.hit.kind().into()),
            Column::for_people("on", Text(22), |row| row.whose().into()),
            Column::for_people("what", Text(24), |row| row.what().into()),
        ]
    }
}
