//! Interrupts, disk requests, hard faults, power states, and providers' starts and stops, as steps.

use super::Etl;
use super::descriptions::Descriptions;
use super::providers::{ProviderEvent, START, STOP};
use super::record::{Class, Events, Guid, RawEvent, hook};
use crate::base::bytes::{u16_at, u32_at, u64_at};
use crate::event::{DiskOperation, InterruptKind, SliceKind, Time};
use crate::format::linux::Task;
use crate::format::listing::{as_arguments, fields_of};
use crate::format::payloads::Payloads;
use crate::format::reader::{Decoded, Record};
use crate::format::step::{Phase, Place, SliceStep, Step, key_of};

/// 22fb2cd6-0e7b-422b-a0c7-2fad1fd0e716. Its starts and stops are of other threads and processes than the writer.
const KERNEL_PROCESS: Guid = *b"\xd6\x2c\xfb\x22\x7b\x0e\x2b\x42\xa0\xc7\x2f\xad\x1f\xd0\xe7\x16";
/// 0f67e49f-fe51-4e9f-b490-6f2948cc6027
pub const PROCESSOR_POWER: Guid = *b"\x9f\xe4\x67\x0f\x51\xfe\x9f\x4e\xb4\x90\x6f\x29\x48\xcc\x60\x27";

pub fn is_a_step(hook: u16) -> bool {
    matches!(
        hook,
        hook::DISK_READ
            | hook::DISK_WRITE
            | hook::DISK_FLUSH
            | hook::HARD_FAULT
            | hook::MESSAGE_ISR
            | hook::THREADED_DPC..=hook::TIMER_DPC | hook::IDLE_ENTER | hook::IDLE_EXIT
    )
}

pub fn is_of_a_slice(event: &ProviderEvent) -> bool {
    matches!(event.opcode, START | STOP) && event.provider != KERNEL_PROCESS
}

pub struct Decoder<'a> {
    pub etl: &'a Etl,
    pub descriptions: &'a Descriptions,
    pub cpu: u32,
}

impl Decoder<'_> {
    pub fn buffer(&self, events: &[u8], out: &mut Decoded) {
        for event in Events::new(events) {
            let Some(ticks) = event.ticks() else { continue };
            let running = event.running().map_or(-1, |tid| tid as i32);
            let found = match event.class {
                Class::Kernel(hook) => self.kernel_step(&event, hook, ticks, &mut out.payloads),
                Class::Provider(_) => ProviderEvent::of(&event)
                    .and_then(|own| self.provider_step(&own, &mut out.payloads))
                    .map(|step| (None, step)),
                Class::Other => None,
            };
            if let Some((tid, step)) = found {
                let task = Task::with_tid(tid.map_or(running, |tid| tid as i32));
                Record::push_step(&mut out.records, self.etl.header.clock.time(ticks), self.cpu, task, step);
            }
        }
    }

    fn time(&self, ticks: u64) -> Time {
        self.etl.header.clock.time(ticks)
    }

    /// Also the thread that it is of, if the payload says. Whatever has a length is recorded as it ends.
    fn kernel_step(
        &self,
        event: &RawEvent,
        hook: u16,
        ticks: u64,
        payloads: &mut Payloads,
    ) -> Option<(Option<u32>, Step)> {
        let payload = event.payload;
        let pointer = event.pointer_size;
        let file = |key_at: usize| self.descriptions.file(event.pointer_at(key_at)?, self.time(ticks));
        let issuer = |at: usize| u32_at(payload, at).filter(|_| event.version >= 3);
        Some(match hook {
            hook::ISR | hook::MESSAGE_ISR | hook::DPC | hook::TIMER_DPC | hook::THREADED_DPC => {
                let kind = if matches!(hook, hook::ISR | hook::MESSAGE_ISR) {
                    InterruptKind::Isr
                } else {
                    InterruptKind::Dpc
                };
                let routine = event.pointer_at(8)?;
                let source = match self.descriptions.driver(routine) {
                    Some(driver) => payloads.add(driver.as_bytes()),
                    None => payloads.add(format!("{routine:#x}").as_bytes()),
                };
                (
                    None,
                    Step::Interrupt {
                        start: self.time(u64_at(payload, 0)?),
                        kind,
                        source,
                        is_threaded: hook == hook::THREADED_DPC,
                    },
                )
            }
            hook::SAMPLE => (None, Step::ProfilerTick),
            hook::DISK_READ | hook::DISK_WRITE => {
                let operation =
                    if hook == hook::DISK_READ { DiskOperation::Read } else { DiskOperation::Write };
                let start = self.time(ticks.wrapping_sub(u64_at(payload, 24 + 2 * pointer)?));
                let file = payloads.add(file(24).unwrap_or_default().as_bytes());
                (
                    issuer(32 + 2 * pointer),
                    Step::Disk {
                        start,
                        disk: u32_at(payload, 0)?,
                        offset: u64_at(payload, 16)?,
                        bytes: u32_at(payload, 8)?,
                        operation,
                        file,
                    },
                )
            }
            hook::DISK_FLUSH => {
                let start = self.time(ticks.wrapping_sub(u64_at(payload, 8)?));
                let operation = DiskOperation::Flush;
                (
                    issuer(16 + pointer),
                    Step::Disk {
                        start,
                        disk: u32_at(payload, 0)?,
                        offset: 0,
                        bytes: 0,
                        operation,
                        file: Default::default(),
                    },
                )
            }
            hook::HARD_FAULT => {
                let arguments = fields_of([
                    ("file", file(16 + pointer).into()),
                    ("offset", u64_at(payload, 8)?.into()),
                    ("bytes", u32_at(payload, 20 + 2 * pointer)?.into()),
                ]);
                let step = SliceStep::on_thread(
                    Phase::Since(self.time(u64_at(payload, 0)?)),
                    SliceKind::HardFault,
                    payloads.add(b"hard fault"),
                );
                let track = payloads.add(b"hard faults");
                let arguments = payloads.add(as_arguments(arguments).as_bytes());
                (
                    Some(u32_at(payload, 16 + 2 * pointer)?),
                    Step::Slice(SliceStep { place: Place::BesideThread, track, arguments, ..step }),
                )
            }
            hook::THREAD_END => (Some(u32_at(payload, 4)?), Step::ThreadEnd),
            hook::IDLE_ENTER => (None, Step::Idle { cpu: self.cpu, state: Some(u32_at(payload, 0)?) }),
            hook::IDLE_EXIT => (None, Step::Idle { cpu: self.cpu, state: None }),
            _ => return None,
        })
    }

    fn provider_step(&self, event: &ProviderEvent, payloads: &mut Payloads) -> Option<Step> {
        if event.provider == PROCESSOR_POWER && matches!(event.id, 10 | 18) {
            // Only in the first group is a CPU's number its index.
            let cpu = event.payload.get(10).filter(|_| u16_at(event.payload, 8) == Some(0))?;
            return Some(Step::Frequency {
                cpu: (*cpu).into(),
                kilohertz: 1000 * u64::from(u32_at(event.payload, 4)?),
            });
        }
        let schema = is_of_a_slice(event).then(|| self.descriptions.providers.schema(event))?;
        let phase = if event.opcode == START { Phase::Begin } else { Phase::End };
        Some(Step::Slice(SliceStep {
            // An activity can end on another thread.
            place: if event.activity == Guid::default() { Place::Thread } else { Place::Overlapping },
            pid: event.pid as i32,
            key: key_of((event.provider, &schema.task, event.activity)),
            arguments: payloads.add(as_arguments(schema.fields_of(event)).as_bytes()),
            ..SliceStep::on_thread(phase, SliceKind::Provider, payloads.add(schema.task.as_bytes()))
        }))
    }
}
