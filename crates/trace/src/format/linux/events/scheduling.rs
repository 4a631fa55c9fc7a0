//! Switches and wake-ups.

use super::{Decoding, Definition};
use crate::event::Kinds;
use crate::format::linux::WakeKind;

/// Switches also carry names, deaths and the identity of wakers.
pub static SWITCH: Definition = Definition {
    system: "sched",
    name: "sched_switch",
    perfetto: 4,
    kinds: Kinds::OF_TASKS,
    decoding: Decoding::Switch,
};

pub static WAKING: Definition = Definition {
    system: "sched",
    name: "sched_waking",
    perfetto: 20,
    kinds: Kinds::WAKE_UPS,
    decoding: Decoding::Wake(WakeKind::Waking),
};

pub static WAKEUP: Definition = Definition {
    system: "sched",
    name: "sched_wakeup",
    perfetto: 17,
    kinds: Kinds::WAKE_UPS,
    decoding: Decoding::Wake(WakeKind::Wakeup),
};

/// It also shows that a task is new.
pub static WAKEUP_NEW: Definition = Definition {
    system: "sched",
    name: "sched_wakeup_new",
    perfetto: 114,
    kinds: Kinds::OF_TASKS,
    decoding: Decoding::Wake(WakeKind::New),
};
