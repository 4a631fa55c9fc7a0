//! Adds to a wait for a disk how it came about, which device it was on, and any *neighbour*: another program that filled
//! that device meanwhile.

use runlane_model::activity::{NameId, Request};
use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{DiskOperation, Span, State, ThreadIndex, Time};
use runlane_trace::stacks::StackRole;

use super::{Cause, Label, ObjectKind};
use crate::LoadedTrace;
use crate::activity::disk::ending;
use crate::diagnosis::{heaviest, is_kernel_thread};
use crate::graph::Wait;
use crate::policy::POLICY;

/// Less than this does not fill any disk.
const MIN_NEIGHBOURS_BYTES: u64 = 512 << 10;
/// Only so many of a wait's requests are looked at, the latest first.
const MAX_REQUESTS: usize = 4096;
/// The kernel writes a dirty page back within about this time.
const MAX_DIRTY_NANOS: i64 = 35_000_000_000;
/// A program has written much once it has this many samples in the copying of writes.
const MIN_WRITERS_SAMPLES: u64 = 5;

pub fn with_device(loaded: &LoadedTrace, wait: &Wait, mut label: Label) -> Label {
    let (Cause::Disk, Some(object)) = (label.cause, &mut label.object) else { return label };
    object.mechanism = loaded.site(wait.stack).mechanism.filter(|mechanism| mechanism.is_of_a_disk());
    if loaded.timeline.is_windows() || loaded.activity.disks.requests.is_empty() {
        return label;
    }
    let file = if object.kind == ObjectKind::File { object.name } else { None };
    object.device = device_of(loaded, wait).or_else(|| device_of_file(loaded, file?));
    if object.kind == ObjectKind::Device {
        object.name = object.name.or(object.device);
    }
    if let Some(device) = object.device
        && wait.span.nanos() >= POLICY.brief_wait
        && let Some((neighbour, is_likely)) = neighbour(loaded, wait, device)
    {
        object.holder = Some(neighbour);
        object.is_holder_likely = is_likely;
    }
    label
}

/// The requests that completed during `span`.
fn completed_in<'a>(
    loaded: &LoadedTrace<'a>,
    span: Span,
) -> impl Iterator<Item = &'a Request> + Clone + use<'a> {
    let disks = &loaded.activity.disks;
    let latest_first = disks.completed_by(span.to).map(|index| &disks.requests[index as usize]);
    latest_first.take(MAX_REQUESTS).take_while(move |request| request.span.to >= span.from)
}

/// The device whose request ended the wait, or the wait of the thread that ended it, as a journal's thread does.
fn device_of(loaded: &LoadedTrace, wait: &Wait) -> Option<NameId> {
    let LoadedTrace { activity, timeline, .. } = *loaded;
    let of_waker = || {
        let waker = wait.link?.thread;
        // A wake-up and a run lie between that thread's wait and the end of this one.
        let mut lately = timeline.history(waker).intervals_back_from(wait.span.to).take(4);
        ending(activity, timeline, waker, lately.find(|own| matches!(own.state, State::Waiting(_)))?.span)
    };
    if let Some(waited) = ending(activity, timeline, wait.thread, wait.span).or_else(of_waker) {
        return Some(activity.disks.requests[waited.request as usize].device);
    }
    let issuers = [Some(wait.thread), wait.link.map(|link| link.thread)];
    let mut meanwhile = completed_in(loaded, wait.span);
    Some(meanwhile.find(|request| request.thread.is_some() && issuers.contains(&request.thread))?.device)
}

/// The only disk under the innermost mount point that holds `file`. A container's paths are not the machine's, so this
/// serves only where no request tells, and never goes by the root.
fn device_of_file(loaded: &LoadedTrace, file: NameId) -> Option<NameId> {
    let names = &loaded.activity.names;
    let path = names.get(file);
    let mut holding: Vec<(usize, NameId)> = Vec::new();
    for (&device, disk) in &loaded.activity.disks.named {
        for mount_point in disk.mount_points.iter().map(|&own| names.get(own)) {
            if path.strip_prefix(mount_point).is_some_and(|rest| rest.starts_with('/')) {
                holding.push((mount_point.len(), device));
            }
        }
    }
    holding.sort_unstable();
    let (length, device) = holding.pop()?;
    holding.last().is_none_or(|&(other, _)| other < length).then_some(device)
}

/// The thread of another program that had most of the device's bytes during the wait, and whether that is only likely.
fn neighbour(loaded: &LoadedTrace, wait: &Wait, device: NameId) -> Option<(ThreadIndex, bool)> {
    let timeline = loaded.timeline;
    let transfers = completed_in(loaded, wait.span).filter(|request| {
        request.device == device && matches!(request.operation, DiskOperation::Read | DiskOperation::Write)
    });
    let all_bytes = transfers.clone().map(|request| request.bytes).capped_sum();
    let is_most = |bytes: u64| bytes > all_bytes / 2 && bytes >= MIN_NEIGHBOURS_BYTES;
    if !is_most(all_bytes) {
        return None;
    }
    let process = |thread: ThreadIndex| timeline.thread(thread).process;
    let is_another = |other: ThreadIndex| {
        process(other) != process(wait.thread) && loaded.pool(other) != loaded.pool(wait.thread)
    };
    // An interrupt or a kernel thread may issue a request for anybody.
    let program_of = |request: &Request| request.thread.filter(|&issuer| !is_kernel_thread(timeline, issuer));
    let by_programs = transfers.clone().filter_map(|request| Some((program_of(request)?, request.bytes)));
    if let Some((pool, bytes)) =
        heaviest(by_programs.clone().map(|(issuer, bytes)| (loaded.pool(issuer), bytes)))
        && is_most(bytes)
    {
        let (issuer, _) = heaviest(by_programs.filter(|&(issuer, _)| loaded.pool(issuer) == pool))?;
        let is_likely = false;
        return is_another(issuer).then_some((issuer, is_likely));
    }
    let writeback = transfers
        .filter(|request| request.operation == DiskOperation::Write && program_of(request).is_none());
    if !is_most(writeback.map(|request| request.bytes).capped_sum()) {
        return None;
    }
    let writer = chief_writer(loaded, Span::new(wait.span.from.shifted(-MAX_DIRTY_NANOS), wait.span.to))?;
    let is_likely = true;
    is_another(writer).then_some((writer, is_likely))
}

/// For each thread that has any, the times of its samples in the copying of writes into the page cache.
pub type WriteSamples = Vec<(ThreadIndex, Vec<Time>)>;

/// The thread that wrote most of what was written to the page cache in `span`, going by samples.
fn chief_writer(loaded: &LoadedTrace, span: Span) -> Option<ThreadIndex> {
    let code = loaded.code?;
    let times_of = |thread: ThreadIndex| {
        let samples = code.occurrences(loaded.timeline, StackRole::Sample, thread, loaded.scope);
        let times: Vec<Time> =
            samples.filter(|own| code.dirties_pages(own.stack)).map(|own| own.time).collect();
        (!times.is_empty()).then_some((thread, times))
    };
    let all = loaded
        .label_memo
        .write_samples
        .get_or_init(|| loaded.timeline.thread_indices().filter_map(times_of).collect());
    let counts = all.iter().map(|(thread, times)| {
        let count =
            times.partition_point(|&time| time <= span.to) - times.partition_point(|&time| time < span.from);
        (*thread, count as u64)
    });
    let (writer, count) = heaviest(counts.clone())?;
    (count >= MIN_WRITERS_SAMPLES && count > counts.map(|(_, count)| count).capped_sum() / 2)
        .then_some(writer)
}
