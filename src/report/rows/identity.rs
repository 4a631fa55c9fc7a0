//! The columns that say which thread a row is about.

use runlane_model::timeline::Timeline;
use runlane_trace::event::ThreadIndex;

use crate::report::explain;
use crate::report::table::Column;
use crate::report::table::Kind::{Id, Text};

/// A thread's ids and names, copied out of the timeline.
#[derive(Clone, Debug)]
pub struct ThreadIdentity {
    pub tid: u32,
    pub pid: Option<u32>,
    pub name: Option<String>,
    pub process: Option<String>,
    /// The name to show people. It falls back on the process's name, and then on `thread`.
    pub label: String,
}

impl ThreadIdentity {
    pub fn of(timeline: &Timeline, index: ThreadIndex) -> ThreadIdentity {
        let thread = timeline.thread(index);
        let process = timeline.process_of(index);
        ThreadIdentity {
            tid: thread.tid.0,
            pid: process.map(|process| process.pid.0),
            name: thread.name.clone(),
            process: process.and_then(|process| process.name.clone()),
            label: explain::short_name(timeline, index),
        }
    }
}

/// Gives a row type the columns that identify its thread.
pub trait HasThread: Sized {
    fn identity(&self) -> &ThreadIdentity;

    fn tid_column() -> Column<Self> {
        Column::new("tid", "tid", Id, |row| row.identity().tid.into())
    }

    fn pid_column() -> Column<Self> {
        Column::new("pid", "pid", Id, |row| row.identity().pid.into())
    }

    fn name_column() -> Column<Self> {
        Column::new("name", "name", Text(16), |row| row.identity().name.clone().into())
    }

    fn process_column() -> Column<Self> {
        Column::new("process", "process", Text(16), |row| row.identity().process.clone().into())
    }

    fn full_thread_columns() -> Vec<Column<Self>> {
        vec![Self::tid_column(), Self::pid_column(), Self::name_column(), Self::process_column()]
    }

    /// People see only the tid and one name. Programs still get every field.
    fn brief_thread_columns() -> Vec<Column<Self>> {
        vec![
            Self::tid_column(),
            Self::pid_column().hidden_from_people(),
            Self::name_column().hidden_from_people(),
            Self::process_column().hidden_from_people(),
            Column::for_people("thread", Text(16), |row| row.identity().label.clone().into()),
        ]
    }
}
