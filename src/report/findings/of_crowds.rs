//! The parts of a finding's summary that are about many threads or processes: those that had the CPUs, and very many
//! short-lived ones.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use runlane_analysis::LoadedTrace;
use runlane_analysis::diagnosis::Finding;
use runlane_analysis::policy::POLICY;
use runlane_trace::event::Span;

use super::sentences::{Wording, thread_name};
use crate::report::explain::{self, listed};
use crate::report::names;
use crate::report::text::printable;
use crate::report::units::{count, counted, duration};

const MAX_NAMED_PROGRAMS: usize = 3;

/// The runs of one program.
#[derive(Default)]
struct Runs {
    count: u64,
    running_nanos: u64,
}

/// The program outside the recording that ran for much of an overload, and for how long.
pub(super) fn unrecorded_rival<'a>(loaded: &LoadedTrace<'a>, finding: &Finding) -> Option<(&'a str, u64)> {
    let queued = finding.cost.min(finding.worst.nanos());
    loaded.busiest_outsider(finding.worst).filter(|&(_, nanos)| nanos > 0 && POLICY.is_major(nanos, queued))
}

impl Wording<'_> {
    /// Says who had the CPUs during an overload.
    pub(super) fn crowd(&self) -> String {
        let Wording { loaded, finding, .. } = *self;
        let Some(rival) = finding.culprit() else { return self.unrecorded_crowd() };
        let middle = finding.worst.middle();
        let peers = loaded.pools().peers_of(rival).iter();
        let living = peers.filter(|&&peer| loaded.timeline.lives_in(peer, Span::new(middle, middle))).count();
        let cpus = loaded.used_cpus().len();
        if living <= cpus {
            return self.culprit("behind threads such as");
        }
        let name = names::family(loaded.timeline, rival);
        // Sampled states do not show which CPUs were used.
        let shared = if cpus == 0 { "the CPUs".to_owned() } else { counted(cpus as u64, "CPU") };
        format!(": {} {name} threads shared {shared}", count(living as u64))
    }

    fn unrecorded_crowd(&self) -> String {
        let Wording { loaded, finding, .. } = *self;
        match unrecorded_rival(loaded, finding) {
            Some((program, nanos)) => {
                format!(", while {}, which was not recorded, ran for {}", printable(program), duration(nanos))
            }
            // Samples show no switches, so any thread may have had the CPU.
            None if loaded.timeline.has_sampled_states => String::new(),
            None => ", which something that was not recorded had meanwhile".to_owned(),
        }
    }

    pub(super) fn process_starts(&self) -> String {
        let Wording { loaded, finding, .. } = *self;
        let timeline = loaded.timeline;
        let starter = finding.culprit().unwrap_or(finding.thread);
        let mut by_program: BTreeMap<String, Runs> = BTreeMap::new();
        for child in loaded.short_lived_descendants(starter) {
            let runs = by_program.entry(explain::short_name(timeline, child)).or_default();
            runs.count += 1;
            runs.running_nanos =
                runs.running_nanos.saturating_add(timeline.history(child).totals(timeline.span).running);
        }
        let total: u64 = by_program.values().map(|runs| runs.count).sum();
        // A shell's copies of itself are part of how it starts programs, so they are named last.
        let own_name = explain::short_name(timeline, starter);
        let mut programs: Vec<(String, Runs)> = by_program.into_iter().collect();
        programs.sort_by_key(|(name, runs)| (*name == own_name, Reverse(runs.running_nanos)));
        programs.truncate(MAX_NAMED_PROGRAMS);
        let programs =
            programs.iter().map(|(name, runs)| format!("{name} ({})", counted(runs.count, "time")));
        // A process that lives between two samples is never seen.
        let at_least = if timeline.has_sampled_states { "at least " } else { "" };
        format!(
            "{} started {at_least}{} short-lived processes, such as {}. They took {}.",
            thread_name(loaded, starter),
            count(total),
            listed(programs, usize::MAX, ", ", " and "),
            duration(finding.cost)
        )
    }
}
