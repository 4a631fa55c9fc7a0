//! Every event of a trace.dat, and what its addresses mean.

use super::metadata::option;
use super::{TraceDat, index};
use crate::base::bytes::{text, until_nul};
use crate::base::error::Fallible;
use crate::event::Problems;
use crate::format::linux::Legend;
use crate::format::listing::{Listed, Shown, Visit, bytes_value, fields_of};
use crate::format::reader::{Chunk, Reader, Scratch};
use crate::stacks::Kallsyms;

/// Where `common_pid` is in every event.
const TID_AT: usize = 4;

pub fn legend(trace: &TraceDat) -> Legend {
    let metadata = index::read_metadata(&trace.source, true, &mut Problems::default()).unwrap_or_default();
    let after_length = |number: usize| text(metadata.descriptions[number].get(4..).unwrap_or_default());
    let uname = metadata.option(option::UNAME).next().map(|uname| text(until_nul(uname))).unwrap_or_default();
    let machine = uname.split_whitespace().next_back().unwrap_or_default().to_owned();
    let mut legend = Legend { kallsyms: Kallsyms::parse(&after_length(3)), machine, ..Legend::default() };
    legend.learn_strings(&after_length(4));
    legend
}

pub fn list(trace: &TraceDat, chunk: &Chunk, scratch: &mut Scratch, visit: Visit) -> Fallible<()> {
    let part = &trace.parts[chunk.detail as usize].1;
    let endian = trace.layout.endian;
    trace.for_each_page(chunk, part.buffer, scratch, &mut Problems::default(), |page| {
        for (ticks, payload) in page.into_iter().flatten() {
            let Some(id) = endian.u16_at(payload, 0).filter(|id| !trace.duplicates[part.buffer].contains(id))
            else {
                continue;
            };
            let described = trace.tracepoints.described(id.into());
            let number = if described.is_none() { format!("ftrace#{id}") } else { String::new() };
            let is_stack = trace.stack_events.ids().contains(&Some(id));
            visit(&Listed {
                time: trace.clock.time(ticks, part.cpu),
                cpu: Some(part.cpu),
                tid: endian.u32_at(payload, TID_AT),
                name: described.map_or(&number, |described| &described.name).as_bytes(),
                shown: if is_stack { Shown::Stacks } else { Shown::of(trace.tracepoints.kinds(id.into())) },
                fields: &|| match described {
                    Some(described) => described.fields(payload, endian, trace.legend()),
                    None => fields_of([("payload", bytes_value(payload))]),
                },
            });
        }
        Ok(())
    })
}
