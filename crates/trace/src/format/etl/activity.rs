//! Decodes an ETL's interrupts, disk requests, hard faults, power states, and providers' events into
//! the steps that tracks are made of.
//!
//! *Activity* is what a trace holds beside scheduling: slices (named pieces of work), counters, interrupts and disk
//! requests. A *step* is one beginning, end or reading of these, and a *track* draws them along the time axis. A *hook*
//! is the id of a kernel event's type. A *provider* is a source of Windows events, identified by a GUID.

use super::descriptions::Descriptions;
use super::file::Etl;
use super::payload::{disk_file_key, hard_fault_file_key, hard_fault_tid};
use super::provider_slices;
use super::providers::ProviderEvent;
use super::record::{Class, EtlEvent, EventIter, Guid, hook};
use crate::base::bytes::{u16_at, u32_at, u64_at};
use crate::event::{DiskOperation, InterruptKind, SliceKind, Time};
use crate::format::linux::Task;
use crate::format::listing::{as_arguments, fields_of};
use crate::format::payloads::{Payload, Payloads};
use crate::format::reader::{Decoded, Record};
use crate::format::step::{ActivityStep, SlicePhase, SlicePlacement, SliceStep};

/// 0f67e49f-fe51-4e9f-b490-6f2948cc6027: the Kernel-Processor-Power provider.
pub const PROCESSOR_POWER: Guid = *b"\x9f\xe4\x67\x0f\x51\xfe\x9f\x4e\xb4\x90\x6f\x29\x48\xcc\x60\x27";

/// The ids of the [`PROCESSOR_POWER`] events that give a CPU's frequency.
const FREQUENCY_EVENT_IDS: [u16; 2] = [10, 18];

/// Whether a kernel event with this hook shows that the trace has activity. Samples and thread exits also become
/// steps, but make no track on their own.
pub fn is_activity(hook: u16) -> bool {
    let is_disk = matches!(hook, hook::DISK_READ | hook::DISK_WRITE | hook::DISK_FLUSH | hook::HARD_FAULT);
    let is_interrupt = matches!(hook, hook::MESSAGE_ISR | hook::THREADED_DPC..=hook::TIMER_DPC);
    is_disk || is_interrupt || matches!(hook, hook::IDLE_ENTER | hook::IDLE_EXIT)
}

/// The tid at `offset` in a disk event's payload. Events before version 3 do not have one.
fn issuing_tid(event: &EtlEvent, offset: usize) -> Option<u32> {
    if event.version >= 3 { u32_at(event.payload, offset) } else { None }
}

/// Decodes the activity in the buffers of one CPU.
pub struct ActivityDecoder<'a> {
    pub etl: &'a Etl,
    pub descriptions: &'a Descriptions,
    pub cpu: u32,
}

impl ActivityDecoder<'_> {
    pub fn decode_buffer(&self, events: &[u8], out: &mut Decoded) {
        for event in EventIter::new(events) {
            let Some(ticks) = event.ticks() else { continue };
            let step = match event.class {
                Class::Kernel(hook) => self.kernel_step(&event, hook, ticks, &mut out.payloads),
                Class::Provider(_) => ProviderEvent::of(&event)
                    .and_then(|provider_event| self.provider_step(&provider_event, ticks, &mut out.payloads))
                    .map(|step| (None, step)),
                Class::Other => None,
            };
            if let Some((payload_tid, step)) = step {
                const UNKNOWN_TID: i32 = -1;
                let tid = payload_tid.or(event.running_tid()).map_or(UNKNOWN_TID, |tid| tid as i32);
                Record::push_step(&mut out.records, self.time(ticks), self.cpu, Task::with_tid(tid), step);
            }
        }
    }

    fn time(&self, ticks: u64) -> Time {
        self.etl.header.clock.time(ticks)
    }

    /// Returns the step's thread, if the payload names one, and the step. Windows records anything that has a length
    /// only as it ends, so `ticks`, the event's time in the trace's own clock, is then the step's end.
    /// `kernel_events.rs` has the layouts of the payloads.
    fn kernel_step(
        &self,
        event: &EtlEvent,
        hook: u16,
        ticks: u64,
        payloads: &mut Payloads,
    ) -> Option<(Option<u32>, ActivityStep)> {
        let payload = event.payload;
        Some(match hook {
            hook::ISR | hook::MESSAGE_ISR | hook::DPC | hook::TIMER_DPC | hook::THREADED_DPC => {
                (None, self.interrupt(event, hook, payloads)?)
            }
            hook::SAMPLE => (None, ActivityStep::ProfilerTick),
            hook::DISK_READ => self.disk_transfer(event, DiskOperation::Read, ticks, payloads)?,
            hook::DISK_WRITE => self.disk_transfer(event, DiskOperation::Write, ticks, payloads)?,
            hook::DISK_FLUSH => self.disk_flush(event, ticks)?,
            hook::HARD_FAULT => (Some(hard_fault_tid(event)?), self.hard_fault(event, ticks, payloads)?),
            hook::THREAD_END => (Some(u32_at(payload, 4)?), ActivityStep::ThreadEnd),
            hook::IDLE_ENTER => {
                (None, ActivityStep::Idle { cpu: self.cpu, state: Some(u32_at(payload, 0)?) })
            }
            hook::IDLE_EXIT => (None, ActivityStep::Idle { cpu: self.cpu, state: None }),
            _ => return None,
        })
    }

    /// An interrupt service routine or a deferred procedure call, named after the driver that its routine is in.
    fn interrupt(&self, event: &EtlEvent, hook: u16, payloads: &mut Payloads) -> Option<ActivityStep> {
        let start = self.time(u64_at(event.payload, 0)?);
        let routine = event.pointer_at(8)?;
        let kind = if matches!(hook, hook::ISR | hook::MESSAGE_ISR) {
            InterruptKind::Isr
        } else {
            InterruptKind::Dpc
        };
        let source = match self.descriptions.driver(routine) {
            Some(driver) => payloads.add(driver.as_bytes()),
            None => payloads.add(format!("{routine:#x}").as_bytes()),
        };
        Some(ActivityStep::Interrupt { start, kind, source, is_threaded: hook == hook::THREADED_DPC })
    }

    /// A read or a write, with the thread that issued it.
    fn disk_transfer(
        &self,
        event: &EtlEvent,
        operation: DiskOperation,
        ticks: u64,
        payloads: &mut Payloads,
    ) -> Option<(Option<u32>, ActivityStep)> {
        let payload = event.payload;
        let duration_offset = 24 + 2 * event.pointer_size;
        let duration_ticks = u64_at(payload, duration_offset)?;
        let path = disk_file_key(event).and_then(|key| self.descriptions.file(key, self.time(ticks)));
        let step = ActivityStep::Disk {
            start: self.time(ticks.wrapping_sub(duration_ticks)),
            disk: u32_at(payload, 0)?,
            offset: u64_at(payload, 16)?,
            bytes: u32_at(payload, 8)?,
            operation,
            file: payloads.add(path.unwrap_or_default().as_bytes()),
        };
        Some((issuing_tid(event, duration_offset + 8), step))
    }

    /// A flush, with the thread that issued it.
    fn disk_flush(&self, event: &EtlEvent, ticks: u64) -> Option<(Option<u32>, ActivityStep)> {
        let duration_ticks = u64_at(event.payload, 8)?;
        let step = ActivityStep::Disk {
            start: self.time(ticks.wrapping_sub(duration_ticks)),
            disk: u32_at(event.payload, 0)?,
            offset: 0,
            bytes: 0,
            operation: DiskOperation::Flush,
            file: Payload::default(),
        };
        Some((issuing_tid(event, 16 + event.pointer_size), step))
    }

    /// A page fault that had to read a file, as a slice on a track beside the thread's own.
    fn hard_fault(&self, event: &EtlEvent, ticks: u64, payloads: &mut Payloads) -> Option<ActivityStep> {
        let payload = event.payload;
        let start = self.time(u64_at(payload, 0)?);
        let path = hard_fault_file_key(event).and_then(|key| self.descriptions.file(key, self.time(ticks)));
        let arguments = fields_of([
            ("file", path.into()),
            ("offset", u64_at(payload, 8)?.into()),
            ("bytes", u32_at(payload, 20 + 2 * event.pointer_size)?.into()),
        ]);
        let step =
            SliceStep::on_thread(SlicePhase::Since(start), SliceKind::HardFault, payloads.add(b"hard fault"));
        let track = payloads.add(b"hard faults");
        let arguments = payloads.add(as_arguments(arguments).as_bytes());
        Some(ActivityStep::Slice(SliceStep { place: SlicePlacement::BesideThread, track, arguments, ..step }))
    }

    /// A change of a CPU's frequency, or the beginning or end of a slice.
    fn provider_step(
        &self,
        event: &ProviderEvent,
        ticks: u64,
        payloads: &mut Payloads,
    ) -> Option<ActivityStep> {
        if event.provider == PROCESSOR_POWER && FREQUENCY_EVENT_IDS.contains(&event.id) {
            let megahertz = u32_at(event.payload, 4)?;
            let processor_group = u16_at(event.payload, 8)?;
            let cpu = *event.payload.get(10)?;
            // Only in the first processor group is a CPU's number also its index in the machine.
            if processor_group != 0 {
                return None;
            }
            return Some(ActivityStep::Frequency { cpu: cpu.into(), kilohertz: 1000 * u64::from(megahertz) });
        }
        provider_slices::step(&self.descriptions.providers, event, self.time(ticks), payloads)
            .map(ActivityStep::Slice)
    }
}
