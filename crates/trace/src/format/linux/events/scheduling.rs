//! The scheduler's switch and wake-up events. Each reader decodes their fields with code of its own.

use super::{Decoding, Definition};
use crate::event::Kinds;
use crate::format::linux::WakeKind;

/// Every pass about tasks needs switches, since they also give names and deaths, and show who a waker is.
pub static SWITCH: Definition = Definition {
    system: "sched",
    name: "sched_switch",
    perfetto_field: 4,
    kinds: Kinds::OF_TASKS,
    decoding: Decoding::Switch,
};

pub static WAKING: Definition = Definition {
    system: "sched",
    name: "sched_waking",
    perfetto_field: 20,
    kinds: Kinds::WAKE_UPS,
    decoding: Decoding::Wake(WakeKind::Waking),
};

pub static WAKEUP: Definition = Definition {
    system: "sched",
    name: "sched_wakeup",
    perfetto_field: 17,
    kinds: Kinds::WAKE_UPS,
    decoding: Decoding::Wake(WakeKind::Wakeup),
};

/// Every pass about tasks needs this wake-up, since it also shows that a task has started.
pub static WAKEUP_NEW: Definition = Definition {
    system: "sched",
    name: "sched_wakeup_new",
    perfetto_field: 114,
    kinds: Kinds::OF_TASKS,
    decoding: Decoding::Wake(WakeKind::New),
};
