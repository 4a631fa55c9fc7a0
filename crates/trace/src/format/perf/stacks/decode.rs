//! The parallel half of the pass that reads stacks. It picks each sample's call chain out of a chunk and works out
//! what the stack means, and passes on the records that change mappings.
//!
//! A *chunk* is a piece of the file that decodes on its own. An *attribute* is the `perf_event_attr` of one recorded
//! event. Its *purpose* is what that event's samples are used for. A sample's `code` is the fields that say where its
//! thread was running. A record's *stamp* gives its event, task, time and CPU.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::chain_cache::ChainKey;
use crate::base::bytes::{Cursor, Endian, u32_at, u64_at};
use crate::base::error::Fallible;
use crate::event::{CallFacts, Kinds, Tid, Time};
use crate::format::linux::{KernelEvent, Task};
use crate::format::merge::Timed;
use crate::format::payloads::Payload;
use crate::format::perf::attr::{RecordStamp, SampledCode, USER_CONTEXT, counted};
use crate::format::perf::file::PerfFile;
use crate::format::perf::purpose::Purpose;
use crate::format::perf::record::{self, RawRecord};
use crate::format::reader::{Chunk, Decoded, Scratch};
use crate::format::step::ActivityStep;
use crate::stacks::{Registers, StackRole};

/// The marker in a call chain after which kernel addresses follow.
pub const KERNEL_CONTEXT: u64 = -128_i64 as u64;
/// The marker after which a cookie follows. The chain's user part comes later, in a record with the same cookie.
pub const DEFERRED_CONTEXT: u64 = -640_i64 as u64;
/// A word of a call chain that is at least this large is a marker and not an address.
pub const FIRST_MARKER: u64 = -4095_i64 as u64;

/// A sample with a stack, or another record that stacks depend on.
pub struct StackRecord {
    pub time: Time,
    /// The task whose memory it concerns, with the ids that mappings use. In a container those are not the host's.
    pub task: Task,
    pub bytes: Payload,
    /// Set for a sample's call chain.
    pub key: ChainKey,
    pub content: Content,
    /// A sample's user registers and its copy of the user stack, to unwind from.
    pub stack_copy: Option<Box<(Registers, Payload)>>,
}

/// What the bytes of a [`StackRecord`] are.
#[derive(Clone, Copy)]
pub enum Content {
    /// A sample's call chain.
    Chain(StackMeaning),
    /// A whole record that is no sample.
    SideBand,
    /// The payload of a `runlane:frame`.
    Frame,
    /// The payload of a `runlane:note`.
    Note,
}

impl StackRecord {
    fn without_stack(stamp: RecordStamp, bytes: Payload, content: Content) -> StackRecord {
        StackRecord {
            time: stamp.time(),
            task: stamp.task(),
            bytes,
            key: ChainKey::default(),
            content,
            stack_copy: None,
        }
    }
}

/// What a sample's stack says, and about which thread.
#[derive(Clone, Copy)]
pub struct StackMeaning {
    pub role: StackRole,
    pub tid: Tid,
    /// A CPU sample's period, or the length of a wait. 0 for a switch or a wake-up.
    pub weight: u64,
    /// The kernel stopped walking the stack at its limit on the length of a chain.
    pub is_cut_short: bool,
}

impl Timed for StackRecord {
    fn time(&self) -> Time {
        self.time
    }
}

/// Turns chunks into [`StackRecord`]s. All workers share one.
pub struct StackDecoder<'a> {
    pub perf: &'a PerfFile,
    /// The purpose of each attribute.
    pub purposes: Vec<Purpose>,
    /// For each attribute, whether it had CPU samples that are not used.
    pub are_left_out: Vec<AtomicBool>,
    /// How often the kernel paused sampling because samples came too fast.
    pub throttlings: AtomicU64,
    /// Wake-ups are taken from `sched_waking`, so the stacks of `sched_wakeup` are not used.
    pub has_waking: bool,
    pub is_arm: bool,
}

impl StackDecoder<'_> {
    pub fn chunk(
        &self,
        chunk: &Chunk,
        scratch: &mut Scratch,
        out: &mut Decoded<StackRecord>,
    ) -> Fallible<()> {
        let bytes = chunk.read(&self.perf.records, &mut scratch.read, &mut out.problems)?;
        // The chains are most of a chunk, so this spares growing the payloads step by step.
        out.payloads.reserve(bytes.len());
        let mut rest = bytes;
        while let Some(raw) = RawRecord::parse(rest) {
            let is_too_short = match self.perf.header.attrs.stamp(&raw) {
                Some(stamp) => self.record(&raw, stamp, out).is_none(),
                None => false,
            };
            if is_too_short {
                out.problems.damaged("the sample", chunk.bytes.start + (bytes.len() - rest.len()) as u64);
            }
            rest = rest.get(raw.extent() as usize..).unwrap_or_default();
        }
        Ok(())
    }

    /// Passes on a record if stacks depend on it. `None` if it is too short.
    #[inline]
    fn record(&self, raw: &RawRecord, stamp: RecordStamp, out: &mut Decoded<StackRecord>) -> Option<()> {
        // Flagged mappings hold data and not code, and a flagged COMM is an exec.
        let is_flagged = raw.misc & record::MISC_OUT_OR_EXEC != 0;
        let is_needed = match raw.kind {
            record::SAMPLE => return self.sample(raw, stamp, out),
            record::MMAP | record::MMAP2 => !is_flagged,
            record::FORK => true,
            record::COMM => is_flagged,
            record::THROTTLE => {
                self.throttlings.fetch_add(1, Relaxed);
                false
            }
            record::KERNEL_SYMBOL | record::DEFERRED_CHAIN => true,
            _ => false,
        };
        if is_needed {
            out.records.push(StackRecord::without_stack(
                stamp,
                out.payloads.add(raw.bytes),
                Content::SideBand,
            ));
        }
        Some(())
    }

    /// Passes on a sample's stack, if its event has a purpose. `None` if the sample is too short.
    #[inline]
    fn sample(&self, raw: &RawRecord, stamp: RecordStamp, out: &mut Decoded<StackRecord>) -> Option<()> {
        let attr_index = self.perf.header.attrs.list.element_offset(stamp.attr)?;
        let purpose = self.purposes[attr_index];
        if matches!(purpose, Purpose::None | Purpose::Unused) {
            self.are_left_out[attr_index].store(purpose == Purpose::Unused, Relaxed);
            return Some(());
        }
        if matches!(purpose, Purpose::Frame | Purpose::Note) {
            let content = if purpose == Purpose::Frame { Content::Frame } else { Content::Note };
            let bytes = out.payloads.add(stamp.attr.payload(raw)?);
            out.records.push(StackRecord::without_stack(stamp, bytes, content));
            return Some(());
        }
        let mut code = stamp.attr.code(raw)?;
        let mut task = stamp.task();
        let time = stamp.time();
        let host_tid = |task: Task| {
            if task.tid == 0 { Tid::IDLE } else { Tid(self.perf.on_host(task, time).tid as u32) }
        };
        let period = code.period.unwrap_or_else(|| stamp.attr.usual_period());
        let (role, tid, weight) = match purpose {
            Purpose::Sample => (StackRole::Sample, host_tid(task), period),
            Purpose::Switch => (StackRole::Stop, host_tid(task), 0),
            // A long wait is written as it ends, by another thread. Its payload has the waiter's ids, the wait's
            // length and the call chain.
            Purpose::OffCpu
                if time < Time::MAX
                    && let Some(payload) = stamp.attr.payload(raw) =>
            {
                task = Task { tid: u32_at(payload, 0)? as i32, tgid: u32_at(payload, 4)? as i32 };
                code = SampledCode {
                    chain: counted(&mut Cursor::new(payload.get(16..)?, Endian::Little), 8)?,
                    ..SampledCode::default()
                };
                (StackRole::Waited, host_tid(task), u64_at(payload, 8)?)
            }
            Purpose::OffCpu => (StackRole::Waited, host_tid(task), period),
            Purpose::PageFault => (StackRole::PageFault, host_tid(task), period),
            Purpose::Parked => (StackRole::Parked, host_tid(task), period),
            // The recorder may not have been allowed to read the stack.
            Purpose::SeenWait if code.chain.is_empty() => return Some(()),
            // The recorder takes only some of the stacks of switches and wake-ups that come very fast.
            Purpose::Tracepoint if code.chain.is_empty() && !stamp.attr.copies_stacks() => return Some(()),
            Purpose::SeenWait => {
                let mut role = StackRole::Stopped;
                self.perf.tracepoints.decode(
                    stamp.attr.payload(raw)?,
                    Kinds::CALLS,
                    &mut out.payloads,
                    |_, event| {
                        if let KernelEvent::Step(ActivityStep::SeenCall { numbers, .. }) = event
                            && CallFacts::from(numbers).is_brief
                        {
                            role = StackRole::BriefWait;
                        }
                    },
                )?;
                (role, host_tid(task), 0)
            }
            Purpose::Tracepoint | Purpose::None | Purpose::Unused | Purpose::Frame | Purpose::Note => {
                let mut meaning = None;
                if stamp.attr.tracepoint.is_some() {
                    let wanted = Kinds::SWITCHES | Kinds::WAKE_UPS;
                    self.perf.tracepoints.decode(
                        stamp.attr.payload(raw)?,
                        wanted,
                        &mut out.payloads,
                        |_, event| {
                            meaning = event.stack_role(self.has_waking);
                        },
                    )?;
                }
                let Some((role, tid)) = meaning else { return Some(()) };
                (role, tid, 0)
            }
        };
        let copy =
            self.registers(&code).map(|registers| Box::new((registers, out.payloads.add(code.memory))));
        const CPU_MODE_MASK: u16 = 7;
        const KERNEL_MODE: u16 = 1;
        let context = if raw.misc & CPU_MODE_MASK == KERNEL_MODE { KERNEL_CONTEXT } else { USER_CONTEXT };
        // A chain of at most one word has no address, so the sampled instruction stands in for it. Unwinding a copy
        // of the stack gives a user instruction anyway.
        let lone_instruction;
        let chain = match code.instruction {
            Some(instruction) if code.chain.len() <= 8 && (copy.is_none() || context == KERNEL_CONTEXT) => {
                lone_instruction = [context, instruction].map(u64::to_le_bytes);
                lone_instruction.as_flattened()
            }
            _ => code.chain,
        };
        // Hashing the copy instead would wait for the stores that made it.
        let key = ChainKey::new(task.tgid as u32, chain);
        let bytes = out.payloads.add(chain);
        let is_cut_short = copy.is_none() && is_at_limit(code.chain, stamp.attr.max_chain_length());
        let meaning = StackMeaning { role, tid, weight, is_cut_short };
        out.records.push(StackRecord {
            time,
            task,
            bytes,
            key,
            content: Content::Chain(meaning),
            stack_copy: copy,
        });
        Some(())
    }

    /// The registers that unwinding needs. `None` if the sample lacks any of them.
    fn registers(&self, code: &SampledCode) -> Option<Registers> {
        let (mask, values) = code.registers;
        // A register's number is its bit in the mask, as in the kernel's `perf_regs.h`. Only the registers in the
        // mask have values.
        let value = |bit: u32| {
            if mask >> bit & 1 == 0 {
                return None;
            }
            let earlier_registers = (mask & ((1 << bit) - 1)).count_ones();
            u64_at(values, 8 * earlier_registers as usize)
        };
        // On arm64, 29 to 32 are x29, lr, sp and pc. On x86-64, 6 to 8 are bp, sp and ip.
        Some(if self.is_arm {
            Registers {
                frame: value(29)?,
                link: Some(value(30)?),
                stack: value(31)?,
                instruction: value(32)?,
            }
        } else {
            Registers { frame: value(6)?, stack: value(7)?, instruction: value(8)?, link: None }
        })
    }
}

/// Whether a chain has exactly as many addresses as the kernel allows. Its markers do not count.
#[inline]
fn is_at_limit(chain: &[u8], max_length: usize) -> bool {
    let words = chain.as_chunks::<8>().0;
    words.len() >= max_length
        && words.iter().filter(|&&word| u64::from_le_bytes(word) < FIRST_MARKER).count() == max_length
}
