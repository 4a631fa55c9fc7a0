//! A random scheduler. It keeps the true history of each thread, against which the timeline is checked.

use super::script::{EPOCH, Leaves, Script, Step, WakeEvent};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Truth {
    Unknown,
    Running(u32),
    /// By this life, or else by an interrupt.
    Woken(Option<usize>),
    Preempted,
    Asleep,
    Blocked,
    Gone,
}

#[derive(Clone, Debug)]
pub struct Life {
    pub tid: u32,
    /// Each state with the time at which it began.
    pub changes: Vec<(u64, Truth)>,
    /// Woken while it ran, by this life or an interrupt.
    early_wake: Option<Option<usize>>,
    /// The CPU that it last ran on or was woken to.
    queue: u32,
}

impl Life {
    fn state(&self) -> Truth {
        self.changes.last().unwrap().1
    }

    /// From, to and state.
    pub fn intervals(&self, end: u64) -> impl Iterator<Item = (u64, u64, Truth)> {
        let ends = self.changes.iter().skip(1).map(|change| change.0).chain([end]);
        self.changes
            .iter()
            .zip(ends)
            .map(|(&(from, state), to)| (from, to, state))
            .filter(|interval| interval.2 != Truth::Gone)
    }
}

pub struct Simulation {
    pub script: Script,
    /// In order of birth.
    pub lives: Vec<Life>,
    pub end: u64,
}

/// Any CPU takes any ready thread.
pub fn simulate(seed: u64, steps: usize) -> Simulation {
    run(seed, steps, false)
}

/// A thread runs on the CPU that it was woken to, until it next sleeps. No tid is reused.
pub fn simulate_queues(seed: u64, steps: usize) -> Simulation {
    run(seed, steps, true)
}

fn run(seed: u64, steps: usize, has_queues: bool) -> Simulation {
    let mut random = fastrand::Rng::with_seed(seed);
    let cpus = random.u32(1..=4);
    let threads = random.u32(2..=20);
    // Enough, now and then, for queries to be shared among the cores.
    let cpus = if has_queues {
        cpus + 1
    } else if seed % 4 == 3 {
        cpus + 16
    } else {
        cpus
    };
    let mut script = Script::new(cpus);
    let mut lives = Vec::<Life>::new();
    let mut now = EPOCH;
    let mut running: Vec<Option<usize>> = vec![None; cpus as usize];
    let mut has_switched = vec![false; cpus as usize];
    while script.steps.len() < steps {
        let cpu = random.u32(..cpus);
        let current = running[cpu as usize];
        let by = current.map_or(0, |life| lives[life].tid);
        let mut pick = |wanted: &dyn Fn(&Life) -> bool| {
            random.choice((0..lives.len()).filter(|&life| wanted(&lives[life])).collect::<Vec<_>>())
        };
        let sleeper = pick(&|life| matches!(life.state(), Truth::Asleep | Truth::Blocked | Truth::Unknown));
        let runner = pick(&|life| matches!(life.state(), Truth::Running(_)));
        let ready = pick(&|life| {
            matches!(life.state(), Truth::Woken(_) | Truth::Preempted) && (life.queue == cpu || !has_queues)
        });
        let free_tid = (100..100 + threads)
            .find(|&tid| lives.iter().all(|life| life.tid != tid || life.state() == Truth::Gone));
        // With its start left out, a reused tid would look like an exec.
        let free_tid = if has_queues {
            let living = lives.iter().filter(|life| life.state() != Truth::Gone).count();
            (living < threads as usize).then_some(100 + lives.len() as u32)
        } else {
            free_tid
        };
        let from_interrupt = current.is_none() || !has_switched[cpu as usize] || random.bool();
        let waker = current.filter(|_| !from_interrupt);
        let wake = |life: &Life| Step::Wake {
            by,
            tid: life.tid,
            from_interrupt,
            event: WakeEvent::Waking,
            target: life.queue,
        };
        let step = match (random.u32(..20), free_tid, sleeper, runner) {
            (0..3, Some(tid), ..) => {
                lives.push(Life { tid, changes: vec![(now, Truth::Unknown)], early_wake: None, queue: 0 });
                Step::Start { by, tid, pid: if tid % 5 == 0 { tid } else { 100 } }
            }
            (3..10, _, Some(life), _) => {
                lives[life].changes.push((now, Truth::Woken(waker)));
                lives[life].queue = if has_queues { random.u32(..cpus) } else { 0 };
                wake(&lives[life])
            }
            // Only another CPU can wake a thread that is already on its way to sleep.
            (10, _, _, Some(life)) if current != Some(life) => {
                lives[life].early_wake = Some(waker);
                wake(&lives[life])
            }
            _ if current.is_some() || ready.is_some() => {
                let leaves =
                    [Leaves::Preempted, Leaves::Asleep, Leaves::Asleep, Leaves::Blocked][random.usize(..4)];
                let leaves = if current.is_none() {
                    Leaves::Preempted
                } else if random.u32(..150) == 0 {
                    Leaves::Dead
                } else {
                    leaves
                };
                if let Some(life) = current.map(|life| &mut lives[life]) {
                    let state = match (leaves, life.early_wake.take()) {
                        (Leaves::Preempted, _) => Truth::Preempted,
                        (Leaves::Dead, _) => Truth::Gone,
                        (_, Some(waker)) => Truth::Woken(waker),
                        (Leaves::Blocked, None) => Truth::Blocked,
                        (_, None) => Truth::Asleep,
                    };
                    life.changes.push((now, state));
                }
                ready.inspect(|&life| lives[life].changes.push((now, Truth::Running(cpu))));
                running[cpu as usize] = ready;
                has_switched[cpu as usize] = true;
                Step::Switch { prev: by, leaves, next: Some(ready.map_or(0, |life| lives[life].tid)) }
            }
            _ => continue,
        };
        script.steps.push((now, cpu, step));
        // Now and then a gap is longer than 32 bits of nanoseconds.
        let longest = if random.u32(..500) == 0 { 6_000_000_000 } else { 1 << random.u32(1..22) };
        now += random.u64(1..=longest);
    }
    Simulation { end: script.steps.last().unwrap().0, script, lives }
}
