//! Pairs *steps*, the beginnings, ends and readings that a trace records, into whole slices, counter values, interrupts,
//! disk requests and calls. Steps arrive in time order, and each item is emitted as it ends.
//!
//! This file hands each step to `slices`, `whole`, `flows`, `binder`, `interrupts`, `disk` or `calls`, which hold what is
//! still open.
//!
//! These items are the trace's *activity*. To *give up* an open item is to emit it without an end, because its end will
//! never be known. A *leftover* reports a step that could not be made part of any item.

mod binder;
mod calls;
mod disk;
mod flows;
mod interrupts;
mod slices;
mod whole;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::base::bytes::text_up_to;
use crate::base::limits;
use crate::event::{
    ActivityEvent, BlockingCall, CounterValue, DiskName, DiskRequest, Emit, Event, Interrupt, Leftover,
    Level, Loss, Membership, Pid, SliceKind, Span, ThreadUsage, Tid, Time,
};
use crate::format::linux::atrace::Atrace;
use crate::format::linux::{KernelEvent, LinuxRecord};
use crate::format::payloads::{Payload, Payloads};
use crate::format::reader::{Body, Reader, Record};
use crate::format::step::{ActivityStep, SlicePhase, SlicePlacement, SliceStep, key_of};
use slices::{OpenSlices, SYSTEM_CALL_TRACK, SliceEdge, TrackKey};

/// The state of pairing during one pass.
pub struct Pairer<'a> {
    reader: &'a dyn Reader,
    /// The time of the latest step or loss.
    now: Time,
    slices: OpenSlices,
    whole: whole::WholeSlices,
    flows: flows::OpenFlows,
    binder: binder::Binder,
    interrupts: interrupts::OpenInterrupts,
    disk: disk::PendingRequests,
    calls: calls::OpenCalls,
    /// When each loss of events that is still going on will end.
    loss_ends: BinaryHeap<Reverse<Time>>,
}

/// Whom a counter belongs to.
#[derive(Default)]
struct CounterOwner {
    pid: Option<Pid>,
    tid: Option<Tid>,
    cpu: Option<u32>,
}

fn truncated_name(bytes: &[u8]) -> String {
    text_up_to(bytes, limits::NAME_BYTES)
}

/// Records give an unknown tid as a negative number.
fn known_tid(id: i32) -> Option<Tid> {
    u32::try_from(id).ok().map(Tid)
}

/// Records give an unknown pid as 0 or a negative number.
fn known_pid(id: i32) -> Option<Pid> {
    (id > 0).then_some(Pid(id as u32))
}

impl<'a> Pairer<'a> {
    pub fn new(reader: &'a dyn Reader) -> Pairer<'a> {
        Pairer {
            reader,
            now: Time::MIN,
            slices: OpenSlices::default(),
            whole: whole::WholeSlices::default(),
            flows: flows::OpenFlows::default(),
            binder: binder::Binder::default(),
            interrupts: interrupts::OpenInterrupts::default(),
            disk: disk::PendingRequests::default(),
            calls: calls::OpenCalls::default(),
            loss_ends: BinaryHeap::new(),
        }
    }

    /// Takes the next record of the pass, whether or not it has to do with activity.
    pub fn record(&mut self, record: &Record, payloads: &Payloads, out: &mut impl Emit) {
        // Open slices are given up again when a loss of events ends, since a slice that began during the loss may have
        // lost its end too.
        while let Some(&Reverse(end)) = self.loss_ends.peek()
            && end <= record.time
        {
            self.loss_ends.pop();
            self.slices.give_up_at_loss(end.max(self.now), out);
            self.calls = calls::OpenCalls::default();
        }
        if !self.whole.is_empty() {
            self.whole.advance_to(record.time, &mut self.slices, out);
        }
        let linux = match &record.body {
            Body::Linux(linux) => linux,
            Body::Event(Event::Loss(loss)) | Body::Planned(Event::Loss(loss)) => {
                self.loss(loss, out);
                return;
            }
            Body::Event(_) | Body::Planned(_) => return,
        };
        let is_late = record.time < self.now;
        match linux.event {
            KernelEvent::Step(_) | KernelEvent::Marker(_) if is_late => {
                out.emit_activity(ActivityEvent::Leftover(self.now, Leftover::OutOfOrder));
                self.slices.give_up_thread(linux.task.tid, self.now, out);
            }
            KernelEvent::Step(step) => {
                self.now = record.time;
                self.step(step, linux, payloads, out);
            }
            KernelEvent::Marker(line) => {
                self.now = record.time;
                self.marker(&String::from_utf8_lossy(payloads.get(line)), linux, out);
            }
            KernelEvent::Exit { tid, .. } if !is_late => {
                self.now = record.time;
                self.slices.give_up_thread(tid, self.now, out);
                self.calls.leave(self.now, Tid(tid as u32), out);
            }
            _ => {}
        }
    }

    /// Gives up what is open when a loss of events begins. Any thread may have run on the CPU during the loss, so an
    /// end that comes later may belong to a beginning that was lost.
    fn loss(&mut self, loss: &Loss, out: &mut impl Emit) {
        self.now = self.now.max(loss.span.from);
        self.slices.give_up_at_loss(self.now, out);
        self.interrupts.forget(loss.cpu);
        self.disk.give_up(self.now, out);
        self.calls.end_all(self.now, out);
        self.loss_ends.push(Reverse(loss.span.to));
    }

    fn counter(&self, name: String, owner: CounterOwner, value: Level, out: &mut impl Emit) {
        let CounterOwner { pid, tid, cpu } = owner;
        out.emit_activity(ActivityEvent::Counter(CounterValue {
            time: self.now,
            name,
            pid,
            tid,
            cpu,
            value,
        }));
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    fn step(&mut self, step: ActivityStep, record: &LinuxRecord, payloads: &Payloads, out: &mut impl Emit) {
        let time = self.now;
        let cpu = record.cpu;
        let running = record.task.tid;
        // An unknown tid matches no thread later on.
        let tid = Tid(running as u32);
        let text = |payload: Payload| truncated_name(payloads.get(payload));
        let beginning = |kind: SliceKind| SliceStep::on_thread(SlicePhase::Begin, kind, Payload::default());
        match step {
            ActivityStep::Slice(step) => {
                let names = [step.name, step.track].map(text);
                self.slice(step, names, payloads.text(step.arguments), record, out);
            }
            ActivityStep::Work(address) => {
                let function = match self.reader.legend().function_at(address) {
                    Some(function) => function.to_owned(),
                    None => format!("work {address:#x}"),
                };
                let main_track = String::new();
                let arguments = None;
                self.slice(beginning(SliceKind::Work), [function, main_track], arguments, record, out);
            }
            ActivityStep::SystemCall { number, name, first_argument } => {
                let name = payloads.text(name).unwrap_or_else(|| self.reader.legend().system_call(number));
                self.calls.enter(time, tid, &name, first_argument);
                // `slice` chooses the track of a system call.
                let track = String::new();
                let arguments = None;
                self.slice(beginning(SliceKind::SystemCall), [name, track], arguments, record, out);
            }
            ActivityStep::SystemCallEnd => {
                self.calls.leave(time, tid, out);
                let end = SliceStep::on_thread(SlicePhase::End, SliceKind::SystemCall, Payload::default());
                let arguments = None;
                self.slice(end, Default::default(), arguments, record, out);
            }
            ActivityStep::FileAccess { key, call, path } => {
                self.calls.begin_file_access(time, tid, key, call, text(path))
            }
            ActivityStep::FileAccessEnd { key } => self.calls.end_file_access(time, key, out),
            ActivityStep::LockContention(address) => self.calls.begin_lock(time, tid, address),
            ActivityStep::LockContentionEnd => self.calls.end_lock(time, tid, out),
            ActivityStep::SeenCall { name, object, holder_name, numbers } => {
                out.emit_activity(ActivityEvent::Call(BlockingCall {
                    span: Span::new(time, time),
                    tid,
                    name: text(name),
                    object: text(object),
                    holder_name: text(holder_name),
                    facts: numbers.into(),
                }))
            }
            ActivityStep::Usage { nanos, counts } => {
                let span = Span::new(Time::from_nanos(time.nanos().saturating_sub(nanos)), time);
                out.emit_activity(ActivityEvent::Usage(ThreadUsage { span, tid, counts }));
            }
            ActivityStep::Membership(cgroup) => {
                out.emit_activity(ActivityEvent::Membership(Membership { time, tid, cgroup: text(cgroup) }))
            }
            ActivityStep::DiskName { device, name, mount_point } => {
                out.emit_activity(ActivityEvent::DiskName(DiskName {
                    time,
                    device: disk::device_numbers(device),
                    name: text(name),
                    mount_point: text(mount_point),
                }))
            }
            ActivityStep::TrackLoss(key) => self.slices.give_up_key(SliceKind::TrackEvent, key, time, out),
            ActivityStep::Flow { id, phase } => self.flows.point(id, phase, tid, time, out),
            ActivityStep::ThreadEnd => self.slices.give_up_thread(running, time, out),
            ActivityStep::BinderSend { id, code, is_reply, is_one_way } => {
                let sent = binder::SentTransaction { time, tid: running, code, is_reply, is_one_way };
                self.binder.send(id, sent, &mut self.slices, out);
            }
            ActivityStep::BinderReceive { id } => {
                self.binder.receive(id, time, running, &mut self.slices, out)
            }
            ActivityStep::Counter { name, pid, tid, value } => {
                let owner = CounterOwner { pid: known_pid(pid), tid: known_tid(tid), cpu: None };
                self.counter(text(name), owner, value, out);
            }
            ActivityStep::Frequency { cpu, kilohertz } => {
                let owner = CounterOwner { cpu: Some(cpu), ..CounterOwner::default() };
                self.counter(CounterValue::FREQUENCY.into(), owner, Level::Whole(kilohertz as i64), out);
            }
            ActivityStep::Idle { cpu, state } => {
                let owner = CounterOwner { cpu: Some(cpu), ..CounterOwner::default() };
                // With no idle state the CPU is awake, which the counter shows as -1.
                let value = Level::Whole(state.map_or(-1, i64::from));
                self.counter(CounterValue::IDLE_STATE.into(), owner, value, out);
            }
            ActivityStep::InterruptEntry { layer, source } => {
                self.interrupts.enter(time, cpu, layer, text(source), out)
            }
            ActivityStep::InterruptExit(layer) => {
                self.interrupts.leave(time, cpu, layer, known_tid(running), out)
            }
            ActivityStep::Interrupt { start, kind, source, is_threaded } => {
                let interrupt = Interrupt {
                    time: start.min(time),
                    end: time,
                    cpu,
                    kind,
                    source: text(source),
                    running: None,
                    is_threaded,
                };
                self.interrupts.emit_whole(interrupt, out);
            }
            ActivityStep::ProfilerTick => self.interrupts.profiler_tick(time, cpu),
            ActivityStep::DiskIssue { device, sector, bytes, operation } => {
                self.disk
                    .issue(disk::request(time, device, sector, bytes, operation, known_tid(running)), device);
            }
            ActivityStep::DiskCompletion { device, sector, sectors, operation } => {
                self.disk.complete(time, cpu, (device, sector, sectors), operation, out)
            }
            ActivityStep::Disk { start, disk, offset, bytes, operation, file } => {
                out.emit_activity(ActivityEvent::Disk(DiskRequest {
                    time: start.min(time),
                    end: Some(time),
                    operation,
                    bytes: bytes.into(),
                    offset,
                    device: format!("disk {disk}"),
                    file: payloads.text(file),
                    tid: known_tid(running),
                    cpu: Some(cpu),
                    until: time,
                }))
            }
        }
    }

    /// Handles one step of a slice called `name` on the track called `track`.
    fn slice(
        &mut self,
        step: SliceStep,
        [name, track]: [String; 2],
        arguments: Option<String>,
        record: &LinuxRecord,
        out: &mut impl Emit,
    ) {
        let time = self.now;
        let running = record.task.tid;
        // One process makes a fence and any other may signal it, so a fence belongs to no process.
        let is_shared = step.kind == SliceKind::Fence && step.place == SlicePlacement::Overlapping;
        let process = if is_shared { None } else { known_pid(step.pid).or(known_pid(record.task.tgid)) };
        // System calls get a track of their own. A marker is written within a call that ends before the marker's slice
        // does, so the two cannot nest.
        let (track, place) = match (step.kind, step.place) {
            (SliceKind::SystemCall, _) => {
                (TrackKey::Thread(running, SYSTEM_CALL_TRACK.into()), SlicePlacement::BesideThread)
            }
            (_, place @ (SlicePlacement::Thread | SlicePlacement::BesideThread)) => {
                (TrackKey::Thread(running, track), place)
            }
            (_, place) => (TrackKey::Process(process, track), place),
        };
        // Each CPU has an idle task of its own, all with tid 0, so the CPU is part of their slices' keys.
        let key = if running == 0 && place == SlicePlacement::Thread {
            key_of((step.key, record.cpu))
        } else {
            step.key
        };
        let edge = SliceEdge {
            time,
            name,
            kind: step.kind,
            key,
            place,
            pid: process,
            arguments,
            peer: None,
            writer: known_tid(running),
        };
        match step.phase {
            SlicePhase::Begin => self.slices.begin(track, edge, out),
            SlicePhase::End => self.slices.end(&track, edge, out),
            SlicePhase::Instant => self.slices.emit_whole(track, edge, time, out),
            SlicePhase::Until(end) => self.whole.add(track, edge, end),
            SlicePhase::Since(start) => {
                self.slices.emit_whole(track, SliceEdge { time: start.min(time), ..edge }, time, out)
            }
        }
    }

    /// Handles a line that was written to `trace_marker`, if it is an atrace marker.
    fn marker(&mut self, line: &str, record: &LinuxRecord, out: &mut impl Emit) {
        // On a named track, a slice's end is matched by its cookie alone. Elsewhere the name must match too.
        let key = |track: &str, name: &str, cookie: &str| {
            key_of((if track.is_empty() { name } else { "" }, cookie))
        };
        let on_thread = |phase: SlicePhase, pid: i32| SliceStep {
            pid,
            ..SliceStep::on_thread(phase, SliceKind::Marker, Payload::default())
        };
        let on_process = |phase: SlicePhase, pid: i32, key: u64| SliceStep {
            place: SlicePlacement::Overlapping,
            key,
            ..on_thread(phase, pid)
        };
        // A pid of -1 means that the marker gives none, so the writer's process is used.
        let (step, name, track) = match Atrace::parse(line) {
            Atrace::Begin { pid, name } => (on_thread(SlicePhase::Begin, pid), name, ""),
            Atrace::End => (on_thread(SlicePhase::End, -1), "", ""),
            Atrace::Instant { pid, name } => (on_thread(SlicePhase::Instant, pid), name, ""),
            Atrace::InstantOnTrack { pid, track, name } => {
                // An instant has no end to be paired with.
                let unused_key = 0;
                (on_process(SlicePhase::Instant, pid, unused_key), name, track)
            }
            Atrace::Start { pid, track, name, cookie } => {
                (on_process(SlicePhase::Begin, pid, key(track, name, cookie)), name, track)
            }
            Atrace::Finish { pid, track, name, cookie } => {
                (on_process(SlicePhase::End, pid, key(track, name, cookie)), "", track)
            }
            Atrace::Counter { pid, name, value } => {
                let owner = CounterOwner { pid: known_pid(pid), ..CounterOwner::default() };
                self.counter(truncated_name(name.as_bytes()), owner, value, out);
                return;
            }
            Atrace::Malformed => {
                out.emit_activity(ActivityEvent::Leftover(self.now, Leftover::MalformedMarker));
                return;
            }
            Atrace::Other => return,
        };
        let names = [name, track].map(|text| truncated_name(text.as_bytes()));
        let arguments = None;
        self.slice(step, names, arguments, record, out);
    }

    /// Emits all that is still open, without an end. `end` is the end of the recording.
    pub fn finish(&mut self, end: Time, out: &mut impl Emit) {
        self.whole.finish(&mut self.slices, out);
        self.slices.give_up_all(end.max(self.now), out);
        self.disk.give_up(end.max(self.now), out);
        self.calls.end_all(end.max(self.now), out);
    }
}
