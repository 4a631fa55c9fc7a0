//! Links the points of each *flow*: the way that one piece of work takes from slice to slice, and from thread to thread.

use rustc_hash::FxHashMap;

use crate::base::limits;
use crate::event::{ActivityEvent, Emit, Flow, Span, Tid, Time};
use crate::format::step::FlowPhase;

/// The latest point of each flow that has not ended, by the flow's id.
#[derive(Default)]
pub struct OpenFlows(FxHashMap<u64, (Tid, Time)>);

impl OpenFlows {
    pub fn point(&mut self, id: u64, phase: FlowPhase, tid: Tid, time: Time, out: &mut impl Emit) {
        // Many flows never say that they have ended, so the older half makes room.
        if self.0.len() >= limits::OPEN_FLOWS {
            let mut times: Vec<Time> = self.0.values().map(|&(_, time)| time).collect();
            let (_, &mut median, _) = times.select_nth_unstable(limits::OPEN_FLOWS / 2);
            self.0.retain(|_, &mut (_, time)| time > median);
        }
        let previous = match phase {
            FlowPhase::Start | FlowPhase::Step => self.0.insert(id, (tid, time)),
            FlowPhase::End | FlowPhase::EndAtNextSlice => self.0.remove(&id),
            FlowPhase::Branch => self.0.get(&id).copied(),
        };
        if let Some((from, left)) = previous.filter(|_| phase != FlowPhase::Start) {
            let is_to_next_slice = phase == FlowPhase::EndAtNextSlice;
            out.emit_activity(ActivityEvent::Flow(Flow {
                span: Span::new(left, time),
                from,
                to: tid,
                is_to_next_slice,
            }));
        }
    }
}
