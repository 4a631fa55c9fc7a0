//! Parses the names that perf gives counters: `cycles`, `cpu-clock:u`, `cpu-clock/period=100/` or `cpu_atom/cycles/Pu`.

#[derive(Debug, PartialEq, Eq)]
pub struct EventName<'a> {
    /// The kind of core on a hybrid CPU. Empty if the name gives none.
    pmu: &'a str,
    pub counter: &'a str,
    counts_user: bool,
    counts_kernel: bool,
}

impl<'a> EventName<'a> {
    pub fn parse(name: &'a str) -> EventName<'a> {
        let mut parts = name.splitn(3, '/');
        let first = parts.next().unwrap_or_default();
        let between_slashes = parts.next().unwrap_or_default().split(',').next().unwrap_or_default();
        let after_slashes = parts.next().unwrap_or_default();
        let names_a_counter = !between_slashes.is_empty() && !between_slashes.contains('=');
        let (pmu, counter) = if names_a_counter { (first, between_slashes) } else { ("", first) };
        let (counter, after_colon) = counter.split_once(':').unwrap_or((counter, ""));
        let has = |modifier: char| after_colon.contains(modifier) || after_slashes.contains(modifier);
        EventName { pmu, counter, counts_user: has('u') || !has('k'), counts_kernel: has('k') || !has('u') }
    }

    /// Whether both events count the same thing, but never at the same time. Their samples then add up to one profile.
    pub fn is_complement_of(&self, other: &EventName) -> bool {
        let are_on_other_cores = !self.pmu.is_empty() && !other.pmu.is_empty() && self.pmu != other.pmu;
        let share_a_mode = self.counts_user && other.counts_user || self.counts_kernel && other.counts_kernel;
        self.counter == other.counter && (are_on_other_cores || !share_a_mode)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_add_up_only_if_they_never_count_at_once() {
        for (name, other, expected) in [
            ("cpu_atom/cycles:Pu/", "cpu_core/cycles:Pu/", true),
            ("cpu_atom/cycles/P", "cpu_core/cycles/P", true),
            ("cpu-clock:k", "cpu-clock/period=100/u", true),
            ("cpu_atom/cycles/", "cpu_core/instructions/", false),
            ("cycles", "cycles:u", false),
            ("cycles", "cpu_core/cycles/", false),
        ] {
            assert_eq!(
                EventName::parse(name).is_complement_of(&EventName::parse(other)),
                expected,
                "{name}, {other}"
            );
        }
    }
}
