//! The columns that say which thread a row is about.

use runlane_model::timeline::Timeline;
use runlane_trace::event::ThreadIndex;

use crate::report::explain;
use crate::report::table::Column;
use crate::report::table::Kind::{Id, Text};

#[derive(Clone, Debug)]
pub struct Identity {
    pub tid: u32,
    pub pid: Option<u32>,
    pub name: Option<String>,
    pub process: Option<String>,
    /// What people know it by, which is never blank.
    pub label: String,
}

impl Identity {
    pub fn of(timeline: &Timeline, index: ThreadIndex) -> Identity {
        let thread = timeline.thread(index);
        let process = timeline.process_of(index);
        Identity {
            tid: thread.tid.0,
            pid: process.map(|process| process.pid.0),
            name: thread.name.clone(),
            process: process.and_then(|process| process.name.clone()),
            label: explain::short_name(timeline, index),
        }
    }
}

pub trait Identified: Sized {
    fn identity(&self) -> &Identity;

    fn tid() -> Column<Self> {
        Column::new("tid", "tid", Id, |row| row.identity().tid.into())
    }

    fn pid() -> Column<Self> {
        Column::new("pid", "pid", Id, |row| row.identity().pid.into())
    }

    fn name() -> Column<Self> {
        Column::new("name", "name", Text(16), |row| row.identity().name.clone().into())
    }

    fn process() -> Column<Self> {
        Column::new("process", "process", Text(16), |row| row.identity().process.clone().into())
    }

    fn whole_identity() -> Vec<Column<Self>> {
        vec![Self::tid(), Self::pid(), Self::name(), Self::process()]
    }

    /// Programs still get all of it.
    fn brief_identity() -> Vec<Column<Self>> {
        vec![
            Self::tid(),
            Self::pid().untitled(),
            Self::name().untitled(),
            Self::process().untitled(),
            Column::for_people("thread", Text(16), |row| row.identity().label.clone().into()),
        ]
    }
}
