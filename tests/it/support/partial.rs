//! The ways in which a recorder misses part of a story.

use std::ops::Range;

use super::script::{Script, Step};

impl Script {
    fn keeping(&self, is_kept: impl Fn(u64, u32, &Step) -> bool) -> Script {
        let steps =
            self.steps.iter().filter(|(time, cpu, step)| is_kept(*time, *cpu, step)).cloned().collect();
        Script { steps, ..self.clone() }
    }

    /// As `perf record -C` or `tracing_cpumask`.
    pub fn without_cpu(&self, omitted: u32) -> Script {
        self.keeping(|_, cpu, _| cpu != omitted)
    }

    /// As a ring that wrapped or filled, or a packet that went missing, with nothing to say so.
    pub fn without_stretch(&self, silent: u32, times: Range<u64>) -> Script {
        self.keeping(|time, cpu, _| cpu != silent || !times.contains(&time))
    }

    /// The same, with the recorder's notice before that CPU's next event.
    pub fn losing(&self, silent: u32, times: Range<u64>) -> Script {
        let mut script = self.without_stretch(silent, times.clone());
        let resumes =
            script.steps.iter().position(|&(time, cpu, _)| cpu == silent && time >= times.end).unwrap();
        script.steps.insert(resumes, (script.steps[resumes].0, silent, Step::Lost(9)));
        script
    }

    /// As `set_event_pid`: the events that these threads take part in.
    pub fn only_threads(&self, tids: &[u32]) -> Script {
        self.keeping(|_, _, step| match *step {
            Step::Switch { prev, next, .. } => {
                tids.contains(&prev) || next.is_some_and(|next| tids.contains(&next))
            }
            Step::Wake { by, tid, .. } => tids.contains(&by) || tids.contains(&tid),
            Step::Start { by, .. } => tids.contains(&by),
            _ => false,
        })
    }

    /// As `perf record -p`: the events that happen while one of these threads runs.
    pub fn only_within_threads(&self, tids: &[u32]) -> Script {
        self.keeping(|_, _, step| match *step {
            Step::Switch { prev: by, .. } | Step::Wake { by, .. } | Step::Start { by, .. } => {
                tids.contains(&by)
            }
            _ => false,
        })
    }
}
