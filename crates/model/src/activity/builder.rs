//! Filling the store from the stream.

use runlane_trace::base::limits;
use runlane_trace::event::{
    ActivityEvent, CounterValue, DiskRequest, Interrupt, InterruptKind, Leftover, Pid, Slice, Span, Tid, Time,
};
use rustc_hash::FxHashMap;

use super::{Activity, Counter, Holder, NameId, Request, SliceTrack, Source};
use crate::timeline::{TidIndex, Timeline};

pub struct Builder<'a> {
    timeline: &'a Timeline,
    activity: Activity,
    /// The last process with each pid.
    processes: FxHashMap<Pid, u32>,
    tracks: FxHashMap<(Holder, Option<NameId>), usize>,
    counters: FxHashMap<(Holder, NameId), usize>,
    sources: FxHashMap<Source, u16>,
}

impl<'a> Builder<'a> {
    pub fn new(timeline: &'a Timeline) -> Builder<'a> {
        let activity = Activity {
            names: Default::default(),
            tracks: Vec::new(),
            counters: Vec::new(),
            interrupts: Default::default(),
            disks: Default::default(),
            leftovers: Default::default(),
            extent: None,
            threads: TidIndex::new(timeline),
            problems: Default::default(),
        };
        let processes = timeline.processes.iter().zip(0..).map(|(process, at)| (process.pid, at)).collect();
        Builder {
            timeline,
            activity,
            processes,
            tracks: Default::default(),
            counters: Default::default(),
            sources: Default::default(),
        }
    }

    pub fn add(&mut self, event: &ActivityEvent) {
        let added = match event {
            ActivityEvent::Slice(slice) => self.slice(slice),
            ActivityEvent::Counter(value) => self.counter(value),
            ActivityEvent::Interrupt(interrupt) => self.interrupt(interrupt),
            ActivityEvent::Disk(request) => self.request(request),
            &ActivityEvent::Leftover(_, kind) => return self.leave_out(kind, 1),
        };
        match added {
            Some(()) => {
                self.activity.extent =
                    Some(self.activity.extent.map_or(event.span(), |extent| extent.joined(event.span())))
            }
            None => self.leave_out(Leftover::BeyondLimit, 1),
        }
    }

    fn leave_out(&mut self, kind: Leftover, count: u64) {
        if count > 0 {
            *self.activity.leftovers.entry(kind).or_default() += count;
        }
    }

    /// A marker's pid can be 0 or another namespace's, so the timeline's comes first.
    fn holder(&self, tid: Option<Tid>, pid: Option<Pid>, time: Time) -> Holder {
        let thread = tid.and_then(|tid| self.activity.threads.at(tid, time));
        let process = match thread {
            Some(thread) => self.timeline.thread(thread).process,
            None => pid.and_then(|pid| self.processes.get(&pid).copied()),
        };
        let pid = process
            .map(|process| self.timeline.processes[process as usize].pid)
            .or(pid.filter(|_| tid.is_none()));
        Holder { tid, pid, cpu: None, thread, process }
    }

    fn slice(&mut self, slice: &Slice) -> Option<()> {
        let holder = self.holder(slice.tid, slice.pid, slice.time);
        let names = &mut self.activity.names;
        let name = match &slice.track {
            Some(track) => Some(names.add(track)?),
            None => None,
        };
        let own_name = names.add(&slice.name)?;
        let tracks = &mut self.activity.tracks;
        if tracks.len() >= limits::TRACKS && !self.tracks.contains_key(&(holder, name)) {
            return None;
        }
        let place = *self.tracks.entry((holder, name)).or_insert(tracks.len());
        tracks.extend((place == tracks.len()).then(|| SliceTrack { holder, name, rows: Vec::new() }));
        // Not every kind of slice says what process its thread is of.
        tracks[place].holder.pid = tracks[place].holder.pid.or(slice.pid);
        tracks[place].add(slice, own_name).then_some(())
    }

    fn counter(&mut self, one: &CounterValue) -> Option<()> {
        let holder = Holder { cpu: one.cpu, ..self.holder(one.tid, one.pid, one.time) };
        let name = self.activity.names.add(&one.name)?;
        let counters = &mut self.activity.counters;
        if counters.len() >= limits::TRACKS && !self.counters.contains_key(&(holder, name)) {
            return None;
        }
        let place = *self.counters.entry((holder, name)).or_insert(counters.len());
        counters.extend((place == counters.len()).then(|| Counter {
            name,
            holder,
            values: Default::default(),
        }));
        counters[place].values.push(one.time, one.value);
        Some(())
    }

    fn interrupt(&mut self, one: &Interrupt) -> Option<()> {
        let running = one
            .running
            .filter(|_| one.kind == InterruptKind::SoftIrq)
            .and_then(|tid| self.activity.threads.at(tid, one.time));
        // Soft interrupts are these threads' own work.
        let is_for_them = |name: &String| name.starts_with("ksoftirqd/") || name.starts_with("ktimers/");
        let is_threaded = one.is_threaded
            || running
                .is_some_and(|thread| self.timeline.thread(thread).name.as_ref().is_some_and(is_for_them));
        let source = Source { kind: one.kind, name: self.activity.names.add(&one.source)? };
        let all = &mut self.activity.interrupts;
        let place = match self.sources.get(&source) {
            Some(&known) => known,
            None => *self.sources.entry(source).or_insert(u16::try_from(all.sources.len()).ok()?),
        };
        all.sources.extend((usize::from(place) == all.sources.len()).then_some(source));
        if all.cpus.len() <= one.cpu as usize {
            all.cpus.resize_with(one.cpu as usize + 1, Default::default);
        }
        all.cpus[one.cpu as usize].add(Span::new(one.time, one.end), place, is_threaded);
        Some(())
    }

    fn request(&mut self, one: &DiskRequest) -> Option<()> {
        let DiskRequest { operation, bytes, offset, tid, cpu, .. } = *one;
        let device = self.activity.names.add(&one.device)?;
        let file = one.file.as_ref().and_then(|file| self.activity.names.add(file));
        let span = Span::new(one.time, one.until);
        let thread = self.holder(tid, None, one.time).thread;
        self.activity.disks.requests.push(Request {
            span,
            is_complete: one.end.is_some(),
            operation,
            bytes,
            offset,
            device,
            file,
            tid,
            thread,
            cpu,
        });
        Some(())
    }

    pub fn finish(mut self) -> Activity {
        let too_deep = self.activity.interrupts.seal(self.timeline);
        self.leave_out(Leftover::BeyondLimit, too_deep);
        let Activity { names, tracks, counters, disks, .. } = &mut self.activity;
        let order = |holder: Holder| (holder.thread, holder.pid, holder.tid, holder.cpu);
        tracks.iter_mut().for_each(SliceTrack::seal);
        tracks.retain(|track| !track.rows.is_empty());
        tracks.sort_by_key(|track| {
            (
                track.holder.thread,
                track.holder.thread.is_none().then(|| order(track.holder)),
                track.name.map(|name| names.get(name)),
            )
        });
        counters.iter_mut().for_each(|counter| counter.values.seal());
        counters.sort_by_key(|counter| {
            (counter.holder.cpu.is_none(), counter.holder.pid, names.get(counter.name), order(counter.holder))
        });
        disks.seal();
        names.seal();
        self.activity
    }
}
