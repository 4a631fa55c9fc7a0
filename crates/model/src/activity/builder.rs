//! Builds an [`Activity`] from the stream's activity events, which arrive as each item ends.
//!
//! The *activity* is what a trace holds beside scheduling: slices, counters, interrupts and disk requests. A *holder*
//! is the thread, process or CPU that an item belongs to. To *seal* a store is to finish it for queries once all its
//! items are in.

use runlane_trace::base::limits;
use runlane_trace::event::{
    ActivityEvent, BlockingCall, CounterValue, DiskName, DiskRequest, Interrupt, InterruptKind, Leftover,
    Membership, Pid, Slice, Span, Tid, Time,
};
use rustc_hash::FxHashMap;

use super::{
    Activity, Call, CallSighting, Counter, FlowLink, Frames, Holder, NameId, NamedDisk, Request, SliceTrack,
    Source,
};
use crate::timeline::{TidIndex, Timeline};

pub struct ActivityBuilder<'a> {
    timeline: &'a Timeline,
    activity: Activity,
    /// For each pid, the timeline's index of the last process that had it.
    processes: FxHashMap<Pid, u32>,
    /// The index of each track in [`Activity::tracks`], by its holder and name.
    tracks: FxHashMap<(Holder, Option<NameId>), usize>,
    /// The index of each counter in [`Activity::counters`], by its holder and name.
    counters: FxHashMap<(Holder, NameId), usize>,
    /// The index of each source in the activity's list of interrupt sources.
    sources: FxHashMap<Source, u16>,
    /// The indices of the flows that arrive at the next slice of their thread, which is known only at the end.
    flows_to_next_slices: Vec<usize>,
}

impl<'a> ActivityBuilder<'a> {
    pub fn new(timeline: &'a Timeline) -> ActivityBuilder<'a> {
        let activity = Activity {
            names: Default::default(),
            tracks: Vec::new(),
            counters: Vec::new(),
            interrupts: Default::default(),
            disks: Default::default(),
            calls: Default::default(),
            cgroups: Default::default(),
            flows: Vec::new(),
            frames: Default::default(),
            leftovers: Default::default(),
            extent: None,
            threads: TidIndex::new(timeline),
            problems: Default::default(),
        };
        let processes =
            timeline.processes.iter().zip(0..).map(|(process, index)| (process.pid, index)).collect();
        ActivityBuilder {
            timeline,
            activity,
            processes,
            tracks: Default::default(),
            counters: Default::default(),
            sources: Default::default(),
            flows_to_next_slices: Vec::new(),
        }
    }

    /// Stores an event, or counts it as left out if it would exceed a limit on names, tracks, rows or sources.
    pub fn add(&mut self, event: &ActivityEvent) {
        let stored: Option<()> = match event {
            ActivityEvent::Slice(slice) => self.add_slice(slice),
            ActivityEvent::Counter(value) => self.add_counter_value(value),
            ActivityEvent::Interrupt(interrupt) => self.add_interrupt(interrupt),
            ActivityEvent::Disk(request) => self.add_request(request),
            // The rest have no lanes, so they do not widen the extent.
            ActivityEvent::Call(call) => {
                if self.add_call(call).is_none() {
                    self.leave_out(Leftover::BeyondLimit, 1);
                }
                return;
            }
            ActivityEvent::Membership(member) => {
                if self.add_membership(member).is_none() {
                    self.leave_out(Leftover::BeyondLimit, 1);
                }
                return;
            }
            ActivityEvent::DiskName(disk) => {
                if self.add_disk_name(disk).is_none() {
                    self.leave_out(Leftover::BeyondLimit, 1);
                }
                return;
            }
            ActivityEvent::Usage(usage) => {
                if let Some(thread) = self.activity.threads.at(usage.tid, usage.span.to) {
                    self.activity.calls.add_usage(thread, usage.span, usage.counts);
                }
                return;
            }
            ActivityEvent::Flow(flow) => {
                let Activity { threads, flows, .. } = &mut self.activity;
                if let (Some(from), Some(to)) =
                    (threads.at(flow.from, flow.span.from), threads.at(flow.to, flow.span.to))
                {
                    if flow.is_to_next_slice {
                        self.flows_to_next_slices.push(flows.len());
                    }
                    flows.push(FlowLink { from, to, span: flow.span });
                }
                return;
            }
            &ActivityEvent::Leftover(_, kind) => {
                self.leave_out(kind, 1);
                return;
            }
        };
        let is_beyond_limit = stored.is_none();
        if is_beyond_limit {
            self.leave_out(Leftover::BeyondLimit, 1);
            return;
        }
        let span = event.span();
        self.activity.extent = Some(self.activity.extent.map_or(span, |extent| extent.joined(span)));
    }

    fn leave_out(&mut self, kind: Leftover, count: u64) {
        if count > 0 {
            *self.activity.leftovers.entry(kind).or_default() += count;
        }
    }

    /// Ties an event's ids to the timeline. A marker's pid can be 0 or another namespace's, so the process that the
    /// timeline gives the thread takes precedence.
    fn holder(&self, tid: Option<Tid>, pid: Option<Pid>, time: Time) -> Holder {
        let thread = tid.and_then(|tid| self.activity.threads.at(tid, time));
        let process = match thread {
            Some(thread) => self.timeline.thread(thread).process,
            None => pid.and_then(|pid| self.processes.get(&pid).copied()),
        };
        let pid = match process {
            Some(process) => Some(self.timeline.processes[process as usize].pid),
            None if tid.is_none() => pid,
            None => None,
        };
        Holder { tid, pid, cpu: None, thread, process }
    }

    /// Returns `None` if the slice exceeds a limit.
    fn add_slice(&mut self, slice: &Slice) -> Option<()> {
        let holder = self.holder(slice.tid, slice.pid, slice.time);
        let names = &mut self.activity.names;
        let track_name = match &slice.track {
            Some(track) => Some(names.add(track)?),
            None => None,
        };
        let slice_name = names.add(&slice.name)?;
        let tracks = &mut self.activity.tracks;
        if tracks.len() >= limits::TRACKS && !self.tracks.contains_key(&(holder, track_name)) {
            return None;
        }
        let index = *self.tracks.entry((holder, track_name)).or_insert(tracks.len());
        if index == tracks.len() {
            tracks.push(SliceTrack { holder, name: track_name, rows: Vec::new() });
        }
        let track = &mut tracks[index];
        // Not every kind of slice gives its thread's process, so take it from the first that does.
        track.holder.pid = track.holder.pid.or(slice.pid);
        let had_room = track.add(slice, slice_name);
        had_room.then_some(())
    }

    /// Returns `None` if the value's counter exceeds a limit.
    fn add_counter_value(&mut self, sample: &CounterValue) -> Option<()> {
        let holder = Holder { cpu: sample.cpu, ..self.holder(sample.tid, sample.pid, sample.time) };
        let name = self.activity.names.add(&sample.name)?;
        let counters = &mut self.activity.counters;
        if counters.len() >= limits::TRACKS && !self.counters.contains_key(&(holder, name)) {
            return None;
        }
        let index = *self.counters.entry((holder, name)).or_insert(counters.len());
        if index == counters.len() {
            counters.push(Counter { name, holder, values: Default::default() });
        }
        counters[index].values.push(sample.time, sample.value);
        Some(())
    }

    /// Returns `None` if the interrupt's source exceeds a limit.
    fn add_interrupt(&mut self, interrupt: &Interrupt) -> Option<()> {
        let is_threaded = interrupt.is_threaded || self.runs_on_softirq_thread(interrupt);
        let source = Source { kind: interrupt.kind, name: self.activity.names.add(&interrupt.source)? };
        let interrupts = &mut self.activity.interrupts;
        let source_index = match self.sources.get(&source) {
            Some(&known) => known,
            None => {
                let index = u16::try_from(interrupts.sources.len()).ok()?;
                self.sources.insert(source, index);
                interrupts.sources.push(source);
                index
            }
        };
        let cpu = interrupt.cpu as usize;
        if interrupts.cpus.len() <= cpu {
            interrupts.cpus.resize_with(cpu + 1, Default::default);
        }
        interrupts.cpus[cpu].add(Span::new(interrupt.time, interrupt.end), source_index, is_threaded);
        Some(())
    }

    /// Whether this is a soft interrupt on a kernel thread that exists to run them. It then takes no time from
    /// another thread.
    fn runs_on_softirq_thread(&self, interrupt: &Interrupt) -> bool {
        if interrupt.kind != InterruptKind::SoftIrq {
            return false;
        }
        let thread = interrupt.running.and_then(|tid| self.activity.threads.at(tid, interrupt.time));
        let name = thread.and_then(|thread| self.timeline.thread(thread).name.as_ref());
        name.is_some_and(|name| name.starts_with("ksoftirqd/") || name.starts_with("ktimers/"))
    }

    /// Returns `None` if the device's name exceeds the limit on names.
    fn add_request(&mut self, request: &DiskRequest) -> Option<()> {
        let DiskRequest { operation, bytes, offset, tid, cpu, .. } = *request;
        let device = self.activity.names.add(&request.device)?;
        let file = request.file.as_ref().and_then(|file| self.activity.names.add(file));
        let span = Span::new(request.time, request.until);
        let thread = self.holder(tid, None, request.time).thread;
        self.activity.disks.requests.push(Request {
            span,
            is_complete: request.end.is_some(),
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

    /// Returns `None` if a name exceeds the limit on names.
    fn add_disk_name(&mut self, disk: &DiskName) -> Option<()> {
        let Activity { names, disks, .. } = &mut self.activity;
        let name = names.add(&disk.name)?;
        let unmounted = NamedDisk { name, mount_points: Vec::new() };
        let named = disks.named.entry(names.add(&disk.device)?).or_insert(unmounted);
        if !disk.mount_point.is_empty() {
            named.mount_points.push(names.add(&disk.mount_point)?);
        }
        Some(())
    }

    /// Other tools do not record disks' names, but ext4 calls the thread of a disk's journal `jbd2/vdb-8`.
    fn name_disks_by_their_journals(&mut self) {
        let Activity { names, disks, .. } = &mut self.activity;
        for request in &disks.requests {
            if !disks.named.contains_key(&request.device)
                && let Some(issuer) = request.thread.and_then(|own| self.timeline.thread(own).name.as_deref())
                && let Some((name, _)) = issuer.strip_prefix("jbd2/").and_then(|rest| rest.rsplit_once('-'))
                && let Some(name) = names.add(name)
            {
                disks.named.insert(request.device, NamedDisk { name, mount_points: Vec::new() });
            }
        }
    }

    /// Returns `None` if the cgroup's path exceeds the limit on names.
    fn add_membership(&mut self, member: &Membership) -> Option<()> {
        if let Some(process) = self.holder(Some(member.tid), None, member.time).process {
            let cgroup = self.activity.names.add(&member.cgroup)?;
            self.activity.cgroups.add(process, member.time, cgroup);
        }
        Some(())
    }

    /// Returns `None` if the call exceeds the limit on names. The call of a thread with no lane explains nothing.
    fn add_call(&mut self, call: &BlockingCall) -> Option<()> {
        let Activity { names, calls, threads, .. } = &mut self.activity;
        let facts = call.facts;
        let time = call.span.from;
        let Some(thread) = threads.at(call.tid, time) else { return Some(()) };
        let mut name = |text: &str| if text.is_empty() { Some(None) } else { names.add(text).map(Some) };
        let id = calls.intern(Call {
            name: name(&call.name)?,
            target: facts.target,
            is_write: facts.is_write,
            tcp_trouble: facts.tcp_trouble,
            object: name(&call.object)?,
            holder_pid: facts.holder_pid,
            holder_name: name(&call.holder_name)?,
        })?;
        let holder = facts.holder_tid.and_then(|tid| threads.at(tid, time));
        let sighting = CallSighting {
            span: call.span,
            call: id,
            holder,
            has_other_holders: facts.has_other_holders,
            timeout: facts.timeout,
            is_brief: facts.is_brief,
        };
        calls.add_sighting(thread, sighting);
        Some(())
    }

    /// Seals and sorts everything. [`Activity::tracks_of`] relies on tracks being sorted by thread.
    pub fn finish(mut self) -> Activity {
        let too_deep = self.activity.interrupts.seal(self.timeline);
        self.leave_out(Leftover::BeyondLimit, too_deep);
        self.name_disks_by_their_journals();
        let Activity { names, tracks, counters, disks, .. } = &mut self.activity;
        let order = |holder: Holder| (holder.thread, holder.pid, holder.tid, holder.cpu);
        tracks.iter_mut().for_each(SliceTrack::seal);
        tracks.retain(|track| !track.rows.is_empty());
        tracks.sort_by_key(|track| {
            // A track of no known thread is ordered by its holder's other ids.
            let other_ids = if track.holder.thread.is_none() { Some(order(track.holder)) } else { None };
            (track.holder.thread, other_ids, track.name.map(|name| names.get(name)))
        });
        for counter in counters.iter_mut() {
            counter.values.seal();
        }
        counters.sort_by_key(|counter| {
            (counter.holder.cpu.is_none(), counter.holder.pid, names.get(counter.name), order(counter.holder))
        });
        disks.seal();
        names.seal();
        self.activity.calls.seal();
        for index in self.flows_to_next_slices {
            let FlowLink { to, span, .. } = self.activity.flows[index];
            self.activity.flows[index].span.to =
                self.activity.next_slice_start(to, span.to).unwrap_or(span.to);
        }
        self.activity.flows.sort_by_key(|link| (link.to, link.span.to));
        self.activity.frames = Frames::find(self.timeline, &self.activity);
        self.activity
    }
}
