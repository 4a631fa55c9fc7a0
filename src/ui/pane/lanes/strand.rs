//! A lane of slices, disk requests, a counter's values or a CPU's interrupts.

use runlane_model::activity::{Activity, SliceId};
use runlane_model::timeline::tracks::Owner;
use runlane_trace::event::{Span, Time};

/// The numbers are places in an [`Activity`]. A track or a device has several rows, which fold into its first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Strand {
    Slices { track: u32, row: u32 },
    Disk { device: u32, row: u32 },
    Counter(u32),
    Interrupts { cpu: u32 },
}

impl Strand {
    pub fn of_slice(id: SliceId) -> Strand {
        Strand::Slices { track: id.track, row: id.row }
    }

    pub fn row(self) -> u32 {
        match self {
            Strand::Slices { row, .. } | Strand::Disk { row, .. } => row,
            Strand::Counter(_) | Strand::Interrupts { .. } => 0,
        }
    }

    pub fn in_row(self, row: u32) -> Strand {
        match self {
            Strand::Slices { track, .. } => Strand::Slices { track, row },
            Strand::Disk { device, .. } => Strand::Disk { device, row },
            Strand::Counter(_) | Strand::Interrupts { .. } => self,
        }
    }

    /// How many it has with its fellows.
    pub fn rows(self, activity: &Activity) -> u32 {
        match self {
            Strand::Slices { track, .. } => activity.tracks[track as usize].rows.len() as u32,
            Strand::Disk { device, .. } => activity.disks.devices[device as usize].rows.len() as u32,
            Strand::Counter(_) | Strand::Interrupts { .. } => 1,
        }
    }

    /// Under whose lane it lies, if the timeline has `cpus` of them.
    pub fn owner(self, activity: &Activity, cpus: u32) -> Option<Owner> {
        let cpu = match self {
            Strand::Slices { track, .. } => {
                return activity.tracks[track as usize].holder.thread.map(Owner::Thread);
            }
            Strand::Disk { .. } => None,
            Strand::Counter(counter) => activity.counters[counter as usize].holder.cpu,
            Strand::Interrupts { cpu } => Some(cpu),
        };
        cpu.filter(|&cpu| cpu < cpus).map(Owner::Cpu)
    }

    /// From its first item to its last.
    pub fn extent(self, activity: &Activity) -> Option<Span> {
        match self {
            Strand::Slices { track, row } => {
                activity.tracks[track as usize].rows[row as usize].spans.extent()
            }
            Strand::Disk { device, row } => {
                activity.disks.devices[device as usize].rows[row as usize].extent()
            }
            Strand::Counter(counter) => activity.counters[counter as usize]
                .values
                .extent()
                .map(|known| Span::new(known.from, Time::MAX)),
            Strand::Interrupts { cpu } => activity.interrupts.cpus.get(cpu as usize)?.outer.extent(),
        }
    }

    /// The place and the span of the item that holds `time`, or else of the first that touches `near`.
    pub fn item_at(self, activity: &Activity, time: Time, near: Span) -> Option<(usize, Span)> {
        fn find<Label: runlane_model::activity::Fixed>(
            spans: &runlane_model::activity::Spans<Label>,
            time: Time,
            near: Span,
        ) -> Option<(usize, Span)> {
            let holding = spans
                .touching(Span::new(time, time))
                .next_back()
                .filter(|&at| spans.get(at).0.to > time || spans.get(at).0.from == time);
            holding.or(spans.touching(near).next()).map(|at| (at, spans.get(at).0))
        }
        match self {
            Strand::Slices { track, row } => {
                find(&activity.tracks[track as usize].rows[row as usize].spans, time, near)
            }
            Strand::Disk { device, row } => {
                find(&activity.disks.devices[device as usize].rows[row as usize], time, near)
            }
            Strand::Counter(counter) => {
                let values = &activity.counters[counter as usize].values;
                let first = values
                    .extent()
                    .filter(|known| near.contains(known.from) && known.from > time)
                    .map_or(time, |known| known.from);
                values.step_at(first).map(|(span, _)| (0, span))
            }
            Strand::Interrupts { cpu } => {
                find(&activity.interrupts.cpus.get(cpu as usize)?.outer, time, near)
            }
        }
    }

    pub fn has_any_in(self, activity: &Activity, span: Span) -> bool {
        self.item_at(activity, span.from, span).is_some()
    }

    /// The start of the first item after `time`, or of the last before it.
    pub fn neighbour(self, activity: &Activity, time: Time, is_forward: bool) -> Option<Time> {
        fn find<Label: runlane_model::activity::Fixed>(
            spans: &runlane_model::activity::Spans<Label>,
            time: Time,
            is_forward: bool,
        ) -> Option<Time> {
            let at = if is_forward {
                spans.starting_before(time + 1)
            } else {
                spans.starting_before(time).checked_sub(1)?
            };
            (at < spans.len()).then(|| spans.get(at).0.from)
        }
        match self {
            Strand::Slices { track, row } => {
                find(&activity.tracks[track as usize].rows[row as usize].spans, time, is_forward)
            }
            Strand::Disk { device, row } => {
                find(&activity.disks.devices[device as usize].rows[row as usize], time, is_forward)
            }
            Strand::Counter(counter) => {
                let mut times =
                    activity.counters[counter as usize].values.around_and_after(time).map(|(own, _)| own);
                if is_forward {
                    times.find(|&own| own > time)
                } else {
                    times.next().filter(|&own| own < time)
                }
            }
            Strand::Interrupts { cpu } => {
                find(&activity.interrupts.cpus.get(cpu as usize)?.outer, time, is_forward)
            }
        }
    }
}
