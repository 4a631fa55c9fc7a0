//! Finds the points of flows in a track event. A *flow* is the way that one piece of work takes from slice to slice.

use crate::base::wire::{self, fields};
use crate::format::perfetto::schema::{legacy, track_event};
use crate::format::step::{FlowPhase, key_of};

fn ids_in(event: &[u8], [varints, fixed]: [u32; 2]) -> impl Iterator<Item = u64> {
    // The field is either a packed list or a single number.
    let newer = fields(event).filter(move |field| field.number == fixed).flat_map(|field| {
        field.bytes.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).chain(field.fixed())
    });
    wire::repeated(event, varints).chain(newer)
}

/// The point of a flow in the form that old Chrome traces have, which follows Chrome's JSON.
fn legacy_point(event: &[u8], name: &str) -> Option<(u64, FlowPhase)> {
    let legacy_event = wire::find(event, track_event::LEGACY)?.bytes;
    let number = |field: u32| wire::number(legacy_event, field);
    if let (Some(id), Some(direction)) = (number(legacy::FLOW_ID), number(legacy::FLOW_DIRECTION)) {
        return Some((id, FlowPhase::of(direction & 1 != 0, direction & 2 != 0)?));
    }
    let phase = match number(legacy::PHASE)? as u8 {
        b's' => FlowPhase::Start,
        b't' => FlowPhase::Step,
        b'f' if number(legacy::BINDS_TO_ENCLOSING) > Some(0) => FlowPhase::End,
        b'f' => FlowPhase::EndAtNextSlice,
        _ => return None,
    };
    Some((key_of((name, legacy::IDS.into_iter().find_map(number))), phase))
}

/// The id of each flow that passes through the event, which is called `name`, and how it does.
pub fn points_in(event: &[u8], name: &str) -> impl Iterator<Item = (u64, FlowPhase)> {
    let passing = ids_in(event, track_event::FLOW_IDS).map(|id| (id, FlowPhase::Step));
    let ending = ids_in(event, track_event::ENDING_FLOW_IDS).map(|id| (id, FlowPhase::End));
    passing.chain(ending).chain(legacy_point(event, name))
}
