//! Lists every event of a trace.dat, with its fields.

use super::file::TraceDat;
use crate::base::error::Fallible;
use crate::event::Problems;
use crate::format::listing::{ListedEvent, ShownIn, Visit, bytes_value, fields_of};
use crate::format::reader::{Chunk, Scratch};

/// The offset of the field `common_pid`, the running thread, in every event.
const TID_OFFSET: usize = 4;

pub fn list(trace: &TraceDat, chunk: &Chunk, scratch: &mut Scratch, visit: Visit) -> Fallible<()> {
    // The chunk is a run of one CPU's consecutive pages, and its `detail` is the run's index.
    let (_, run) = &trace.runs[chunk.detail as usize];
    let endian = trace.layout.endian;
    trace.for_each_page(chunk, run.buffer, scratch, &mut Problems::default(), |page| {
        for (ticks, payload) in page.into_iter().flatten() {
            let Some(id) =
                endian.u16_at(payload, 0).filter(|id| !trace.duplicate_ids[run.buffer].contains(id))
            else {
                continue;
            };
            let described = trace.tracepoints.described(id.into());
            let fallback_name = if described.is_none() { format!("ftrace#{id}") } else { String::new() };
            let is_stack = trace.stack_events.ids().contains(&Some(id));
            visit(&ListedEvent {
                time: trace.clock.time(ticks, run.cpu),
                cpu: Some(run.cpu),
                tid: endian.u32_at(payload, TID_OFFSET),
                name: described.map_or(&fallback_name, |described| &described.name).as_bytes(),
                shown: if is_stack {
                    ShownIn::Stacks
                } else {
                    ShownIn::of(trace.tracepoints.kinds(id.into()))
                },
                fields: &|| match described {
                    Some(described) => described.fields(payload, endian, trace.load_legend()),
                    None => fields_of([("payload", bytes_value(payload))]),
                },
            });
        }
        Ok(())
    })
}
