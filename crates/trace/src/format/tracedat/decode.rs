//! Decodes a run of one CPU's pages into Linux records, with a loss wherever events are missing or a page is damaged.
//!
//! A *run* is a series of consecutive pages of one CPU in one ring buffer. Each is one *chunk* of the index, whose
//! `detail` is the run's number. A *loss* is a record of a span in which a CPU's events are missing.

use std::sync::atomic::Ordering::Relaxed;

use super::file::{PageRun, TraceDat};
use super::page::Missed;
use crate::base::error::Fallible;
use crate::event::{Event, Kinds, Loss, Time};
use crate::format::linux::Task;
use crate::format::reader::{Chunk, Decoded, Record, Scratch};

/// Also finds out whether the trace has stacks.
pub fn decode(
    trace: &TraceDat,
    chunk: &Chunk,
    wanted: Kinds,
    scratch: &mut Scratch,
    out: &mut Decoded,
) -> Fallible<()> {
    let (_, PageRun { buffer, cpu, loss_after }) = trace.runs[chunk.detail as usize];
    // The ids of the events that are taken from another ring buffer instead.
    let duplicate_ids = &trace.duplicate_ids[buffer];
    let loss = |last: Time, next: Time, count: Option<u64>| {
        Record::from(Event::Loss(Loss::between(Some(last), next, Some(cpu), count)))
    };
    let mut last_ticks = None;
    let mut damage_count = 0_u64;
    let mut follows_damage = false;
    let stack_ids = trace.stack_events.ids();
    let mut has_stacks = false;
    let mut seen = Kinds::NONE;
    trace.for_each_page(chunk, buffer, scratch, &mut out.problems, |page| {
        let Some(mut page) = page else {
            damage_count += 1;
            follows_damage = true;
            return Ok(());
        };
        let missed =
            if page.missed == Missed::None && follows_damage { Missed::Uncounted } else { page.missed };
        // A loss that the run's first page states was placed when the file was indexed.
        if missed != Missed::None
            && let Some(last_ticks) = last_ticks
        {
            let last = trace.clock.time(last_ticks, cpu);
            out.records.push(loss(last, trace.clock.time(page.ticks, cpu), missed.count()));
        }
        for (ticks, payload) in &mut page {
            last_ticks = Some(ticks);
            let id = || trace.layout.endian.u16_at(payload, 0);
            if !duplicate_ids.is_empty() && id().is_some_and(|id| duplicate_ids.contains(&id)) {
                continue;
            }
            // `None` for a damaged event, and `Kinds::NONE` for an event that is not among the known tracepoints.
            let kinds = trace.tracepoints.decode(
                payload,
                wanted,
                &mut out.payloads,
                #[inline(always)]
                |running_tid, event| {
                    let time = trace.clock.time(ticks, cpu);
                    Record::push_linux(&mut out.records, time, cpu, Task::with_tid(running_tid), event);
                },
            );
            has_stacks |= kinds == Some(Kinds::NONE) && id().is_some() && stack_ids.contains(&id());
            if kinds.is_none() {
                damage_count += 1;
            }
            seen |= kinds.unwrap_or_default();
        }
        follows_damage = !page.is_finished();
        if follows_damage {
            damage_count += 1;
        }
        Ok(())
    })?;
    out.seen = seen;
    if has_stacks {
        trace.has_stacks.store(true, Relaxed);
    }
    if let Some((next, count)) = loss_after {
        let last = last_ticks.map_or(chunk.start, |ticks| trace.clock.time(ticks, cpu));
        out.records.push(loss(last, next, count));
    }
    for _ in 0..damage_count {
        out.problems.damaged(&format!("part of CPU {cpu}'s pages"), chunk.bytes.start);
    }
    Ok(())
}
