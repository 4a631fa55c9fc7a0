//! Turns steps, in time order, into whole slices, counter values, interrupts and disk requests.

mod binder;
mod disk;
mod interrupts;
mod slices;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::base::bytes::text_up_to;
use crate::base::limits;
use crate::event::{
    ActivityEvent, CounterValue, Emit, Event, Leftover, Level, Loss, Pid, SliceKind, Tid, Time,
};
use crate::format::linux::atrace::Atrace;
use crate::format::linux::{KernelEvent, LinuxRecord};
use crate::format::payloads::{Payload, Payloads};
use crate::format::reader::{Body, Reader, Record};
use crate::format::step::{Phase, Place, SliceStep, Step, key_of};
use slices::{Opening, Slices, TrackKey};

pub struct Pairer<'a> {
    reader: &'a dyn Reader,
    now: Time,
    slices: Slices,
    binder: binder::Binder,
    interrupts: interrupts::Interrupts,
    disk: disk::Disk,
    /// When the gaps that are open end.
    gap_ends: BinaryHeap<Reverse<Time>>,
}

fn name(bytes: &[u8]) -> String {
    text_up_to(bytes, limits::NAME_BYTES)
}

fn tid(id: i32) -> Option<Tid> {
    u32::try_from(id).ok().map(Tid)
}

fn pid(id: i32) -> Option<Pid> {
    (id > 0).then_some(Pid(id as u32))
}

impl<'a> Pairer<'a> {
    pub fn new(reader: &'a dyn Reader) -> Pairer<'a> {
        let (slices, binder, interrupts, disk, gap_ends) = Default::default();
        Pairer { reader, now: Time::MIN, slices, binder, interrupts, disk, gap_ends }
    }

    /// Takes any record.
    pub fn record(&mut self, record: &Record, payloads: &Payloads, out: &mut impl Emit) {
        while let Some(Reverse(end)) =
            self.gap_ends.peek().copied().filter(|&Reverse(end)| end <= record.time)
        {
            self.gap_ends.pop();
            self.slices.give_up_recorded_by_kernel(end.max(self.now), out);
        }
        let linux = match &record.body {
            Body::Linux(linux) => linux,
            Body::Event(Event::Loss(loss)) | Body::Planned(Event::Loss(loss)) => return self.loss(loss, out),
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
            }
            _ => {}
        }
    }

    /// Any thread may have run on the CPU in the gap, so no end can be trusted to be that of what was open.
    fn loss(&mut self, loss: &Loss, out: &mut impl Emit) {
        self.now = self.now.max(loss.span.from);
        self.slices.give_up_recorded_by_kernel(self.now, out);
        self.interrupts.forget(loss.cpu);
        self.disk.give_up(self.now, out);
        self.gap_ends.push(Reverse(loss.span.to));
    }

    fn counter(
        &self,
        name: String,
        owner: (Option<Pid>, Option<Tid>, Option<u32>),
        value: Level,
        out: &mut impl Emit,
    ) {
        let (pid, tid, cpu) = owner;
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
    fn step(&mut self, step: Step, record: &LinuxRecord, payloads: &Payloads, out: &mut impl Emit) {
        let time = self.now;
        let cpu = record.cpu;
        let running = record.task.tid;
        let text = |payload: Payload| name(payloads.get(payload));
        let own = |kind: SliceKind| SliceStep::on_thread(Phase::Begin, kind, Payload::default());
        match step {
            Step::Slice(step) => self.slice(
                step,
                [step.name, step.track].map(text),
                payloads.text(step.arguments),
                record,
                out,
            ),
            Step::Work(address) => {
                let function = self
                    .reader
                    .legend()
                    .function_at(address)
                    .map_or_else(|| format!("work {address:#x}"), str::to_owned);
                self.slice(own(SliceKind::Work), [function, String::new()], None, record, out);
            }
            Step::SystemCall(number) => {
                self.slice(
                    own(SliceKind::SystemCall),
                    [self.reader.legend().system_call(number), String::new()],
                    None,
                    record,
                    out,
                );
            }
            Step::TrackLoss(key) => self.slices.give_up_key(SliceKind::TrackEvent, key, time, out),
            Step::ThreadEnd => self.slices.give_up_thread(running, time, out),
            Step::BinderSend { id, code, is_reply, is_one_way } => {
                let sent = binder::Sent { time, tid: running, code, is_reply, is_one_way };
                self.binder.send(id, sent, &mut self.slices, out);
            }
            Step::BinderReceive { id } => self.binder.receive(id, time, running, &mut self.slices, out),
            Step::Counter { name, pid: process, tid: thread, value } => {
                self.counter(text(name), (pid(process), tid(thread), None), value, out)
            }
            Step::Frequency { cpu, kilohertz } => self.counter(
                CounterValue::FREQUENCY.into(),
                (None, None, Some(cpu)),
                Level::Whole(kilohertz as i64),
                out,
            ),
            Step::Idle { cpu, state } => self.counter(
                CounterValue::IDLE_STATE.into(),
                (None, None, Some(cpu)),
                Level::Whole(state.map_or(-1, i64::from)),
                out,
            ),
            Step::InterruptEntry { layer, source } => {
                self.interrupts.enter(time, cpu, layer, text(source), out)
            }
            Step::InterruptExit(layer) => self.interrupts.leave(time, cpu, layer, tid(running), out),
            Step::Interrupt { start, kind, source, is_threaded } => {
                let interrupt = crate::event::Interrupt {
                    time: start.min(time),
                    end: time,
                    cpu,
                    kind,
                    source: text(source),
                    running: None,
                    is_threaded,
                };
                self.interrupts.whole(interrupt, out);
            }
            Step::ProfilerTick => self.interrupts.profiler_tick(time, cpu),
            Step::DiskIssue { device, sector, bytes, operation } => {
                self.disk.issue(disk::request(time, device, sector, bytes, operation, tid(running)), device);
            }
            Step::DiskCompletion { device, sector, sectors, operation } => {
                self.disk.complete(time, cpu, (device, sector, sectors), operation, out)
            }
            Step::Disk { start, disk, offset, bytes, operation, file } => {
                out.emit_activity(ActivityEvent::Disk(crate::event::DiskRequest {
                    time: start.min(time),
                    end: Some(time),
                    operation,
                    bytes: bytes.into(),
                    offset,
                    device: format!("disk {disk}"),
                    file: payloads.text(file),
                    tid: tid(running),
                    cpu: Some(cpu),
                    until: time,
                }))
            }
        }
    }

    /// `names` are its own and its track's.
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
        // One process makes a fence, and any other may signal it.
        let is_shared = (step.kind, step.place) == (SliceKind::Fence, Place::Overlapping);
        let process = pid(step.pid).or(pid(record.task.tgid)).filter(|_| !is_shared);
        // A marker is written within a system call that ends before its slice does, so the two cannot nest.
        let (track, place) = match (step.kind, step.place) {
            (SliceKind::SystemCall, _) => {
                (TrackKey::Thread(running, "system calls".into()), Place::BesideThread)
            }
            (_, place @ (Place::Thread | Place::BesideThread)) => (TrackKey::Thread(running, track), place),
            (_, place) => (TrackKey::Process(process, track), place),
        };
        // Each CPU has an idle task of its own.
        let key =
            if running == 0 && place == Place::Thread { key_of((step.key, record.cpu)) } else { step.key };
        let opening = Opening {
            time,
            name,
            kind: step.kind,
            key,
            place,
            pid: process,
            arguments,
            peer: None,
            writer: tid(running),
        };
        match step.phase {
            Phase::Begin => self.slices.begin(track, opening, out),
            Phase::End => self.slices.end(&track, opening, out),
            Phase::Instant => self.slices.whole(track, opening, time, out),
            Phase::Since(start) => {
                self.slices.whole(track, Opening { time: start.min(time), ..opening }, time, out)
            }
        }
    }

    fn marker(&mut self, line: &str, record: &LinuxRecord, out: &mut impl Emit) {
        // A slice on a named track is ended by its cookie alone.
        let key = |track: &str, name: &str, cookie: &str| {
            key_of((if track.is_empty() { name } else { "" }, cookie))
        };
        let (phase, place, process, key, names) = match Atrace::parse(line) {
            Atrace::Begin { pid, name } => (Phase::Begin, Place::Thread, pid, 0, [name, ""]),
            Atrace::End => (Phase::End, Place::Thread, -1, 0, ["", ""]),
            Atrace::Instant { pid, name } => (Phase::Instant, Place::Thread, pid, 0, [name, ""]),
            Atrace::InstantOnTrack { pid, track, name } => {
                (Phase::Instant, Place::Overlapping, pid, 0, [name, track])
            }
            Atrace::Start { pid, track, name, cookie } => {
                (Phase::Begin, Place::Overlapping, pid, key(track, name, cookie), [name, track])
            }
            Atrace::Finish { pid, track, name, cookie } => {
                (Phase::End, Place::Overlapping, pid, key(track, name, cookie), ["", track])
            }
            Atrace::Counter { pid: process, name: counter, value } => {
                return self.counter(name(counter.as_bytes()), (pid(process), None, None), value, out);
            }
            Atrace::Malformed => {
                return out.emit_activity(ActivityEvent::Leftover(self.now, Leftover::MalformedMarker));
            }
            Atrace::Other => return,
        };
        let step = SliceStep {
            place,
            pid: process,
            key,
            ..SliceStep::on_thread(phase, SliceKind::Marker, Payload::default())
        };
        self.slice(step, names.map(|text| name(text.as_bytes())), None, record, out);
    }

    /// `end` is that of the recording.
    pub fn finish(&mut self, end: Time, out: &mut impl Emit) {
        self.slices.give_up_all(end.max(self.now), out);
        self.disk.give_up(end.max(self.now), out);
    }
}
