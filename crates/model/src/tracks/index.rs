//! Where each instance of each track is listed, arranged so that the viewer can look up the lanes under a heading.
//!
//! A *track* is a kind of data, such as slices, and an *instance* is one use of it, such as one thread's slices. Each
//! row of an instance is a *lane*: one line on the screen.

use super::{LaneAddress, Owner, TrackContext, TrackId};
use crate::timeline::Timeline;

/// Where an instance of a track goes in the list of lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Placement {
    /// Under every thread. The owner in a lane's address says which thread the lane is about.
    EveryThread,
    /// Under every CPU. The owner in a lane's address says which CPU the lane is about.
    EveryCpu,
    /// Above the processes, under no heading.
    TopLevel,
    /// Among the tracks of a process, given as an index into the timeline's processes. `None` is the group for tracks
    /// that have no process to go under.
    Process(Option<u32>),
    Under(Owner),
}

impl Placement {
    /// Under `cpu` if that has a lane, and otherwise among the tracks of `process`.
    pub(super) fn cpu_or_process(timeline: &Timeline, cpu: Option<u32>, process: Option<u32>) -> Placement {
        match cpu {
            Some(cpu) if cpu < cpu_lane_count(timeline) => Placement::Under(Owner::Cpu(cpu)),
            _ => Placement::Process(process),
        }
    }

    /// The address of the first row of an instance that is listed here.
    pub(super) fn address(self, track: TrackId, instance: u32) -> LaneAddress {
        let owner = if let Placement::Under(owner) = self { Some(owner) } else { None };
        LaneAddress { track, instance, row: 0, owner }
    }
}

/// How many CPUs have lanes. That is 0 if the trace shows no scheduling, unless it is a cut (a range saved from another
/// trace).
pub fn cpu_lane_count(timeline: &Timeline) -> u32 {
    if timeline.shows_scheduling() || timeline.is_cut { timeline.cpu_count() } else { 0 }
}

/// The first row of every instance of every track, by placement.
#[derive(Default)]
pub struct TrackIndex {
    // These two are kept apart so that listing a thread or a CPU takes no search for them.
    under_every_thread: Vec<LaneAddress>,
    under_every_cpu: Vec<LaneAddress>,
    /// Sorted by placement, and within one placement in the order of the table of tracks.
    others: Vec<(Placement, LaneAddress)>,
}

impl TrackIndex {
    pub fn new(context: TrackContext) -> TrackIndex {
        let mut index = TrackIndex::default();
        for track in TrackId::all() {
            for (instance, placement) in track.kind().track.instances(context) {
                let lane = placement.address(track, instance);
                match placement {
                    Placement::EveryThread => index.under_every_thread.push(lane),
                    Placement::EveryCpu => index.under_every_cpu.push(lane),
                    _ => index.others.push((placement, lane)),
                }
            }
        }
        if !index.others.is_empty() {
            index.gather_tracks_of_threadless_processes(context.timeline);
            index.others.sort_by_key(|&(placement, _)| placement);
        }
        index
    }

    /// A process with no threads has no heading to list its tracks under, so they join those of no process.
    fn gather_tracks_of_threadless_processes(&mut self, timeline: &Timeline) {
        let mut has_threads = vec![false; timeline.processes.len()];
        for process in timeline.threads.iter().filter_map(|thread| thread.process) {
            has_threads[process as usize] = true;
        }
        for (placement, _) in &mut self.others {
            if let Placement::Process(Some(process)) = *placement
                && !has_threads[process as usize]
            {
                *placement = Placement::Process(None);
            }
        }
    }

    /// The owner's main lane, and then the lanes under it.
    pub fn of_owner(&self, owner: Owner) -> impl Iterator<Item = LaneAddress> {
        let common = match owner {
            Owner::Thread(_) => &self.under_every_thread,
            Owner::Cpu(_) => &self.under_every_cpu,
        };
        let common = common.iter().map(move |&lane| LaneAddress { owner: Some(owner), ..lane });
        common.chain(self.with_placement(Placement::Under(owner)))
    }

    pub fn of_process(&self, process: Option<u32>) -> impl Iterator<Item = LaneAddress> {
        self.with_placement(Placement::Process(process))
    }

    pub fn top_level(&self) -> impl Iterator<Item = LaneAddress> {
        self.with_placement(Placement::TopLevel)
    }

    fn with_placement(&self, wanted: Placement) -> impl Iterator<Item = LaneAddress> {
        let first = self.others.partition_point(|&(placement, _)| placement < wanted);
        let matching = self.others[first..].iter().take_while(move |&&(placement, _)| placement == wanted);
        matching.map(|&(_, lane)| lane)
    }
}
