//! The stages of one recording: a [`Session`] has opened its events, a [`Recording`] runs, and then it has [`Ended`].
//!
//! A *ring* is the buffer that the kernel writes one CPU's records to. The *keeper* is a helper process that holds open
//! the pipe to which the command writes markers. The *watcher* is the thread that reads that pipe and new programs'
//! arguments. The *surround* is what the file has before and after its records. A *flight recorder* keeps only a
//! *window* of the last seconds, in memory. The *plan* says what to record, for how long, and where to.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use runlane_symbols::Symbolizer;
use runlane_trace::event::RECORDER_THREAD;
use runlane_trace::format::perf::write::FileMetadata;
use rustc_hash::FxHashMap;
use rustix::process::{Pid, PidfdFlags, Resource, Rlimit, WaitId, WaitIdOptions, pidfd_open};

use super::attach::{self, FirstStates};
use super::ending::EndConditions;
use super::events::{Capabilities, SampleLayout};
use super::file::{self, UnnamedRecording};
use super::keeper::{self, Keeper, MARKER_VARIABLE};
use super::own_events;
use super::prober::{Brief, Prober};
use super::recent::RecentRecords;
use super::runtimes::{RuntimeFlags, Runtimes};
use super::sieve::Sieve;
use super::source::PerfSource;
use super::watcher::Watcher;
use super::work::{Destination, Outcome, RecordSources, Work};
use super::{Plan, SharedState, Target, disks, inheritance, machine, signals};

/// A recording whose events are open, but of which nothing has been started or written yet.
pub struct Session {
    plan: Plan,
    perf: PerfSource,
    /// If the recording comes from `/proc` alone: why perf's events cannot be had, and what would allow them.
    refusal: Option<String>,
    watcher: Watcher,
    keeper: Option<Keeper>,
    runtimes: Arc<Runtimes>,
    surround: FileMetadata,
    /// The limit on open descriptors, as it was before it was raised for our events.
    descriptor_limit: Rlimit,
}

/// A recording that is running, on threads of its own.
pub struct Recording {
    /// Set if the plan has a live view.
    pub recent: Option<Arc<RecentRecords>>,
    shared: Arc<SharedState>,
    thread: JoinHandle<Option<Outcome>>,
    signals: signal_hook::iterator::Handle,
}

/// A recording that is over. Its command may still be running.
pub struct Ended {
    pub outcome: Outcome,
    /// The pids and names of the recorded processes that have outlived the target.
    pub survivors: Vec<(u32, String)>,
    shared: Arc<SharedState>,
    signals: signal_hook::iterator::Handle,
}

/// Whether we are the terminal's foreground job. In a background job, reading the terminal would stop us.
fn has_the_terminal() -> bool {
    io::stdin().is_terminal()
        && rustix::termios::tcgetpgrp(io::stdin()).is_ok_and(|group| group == rustix::process::getpgrp())
}

/// Points our standard input and output at `/dev/null`, unless they are the terminal. The other ends of the command's
/// pipes must see the command close them, so we keep no copy.
fn release_pipes() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    if !io::stdin().is_terminal() {
        rustix::stdio::dup2_stdin(&null)?;
    }
    if !io::stdout().is_terminal() {
        rustix::stdio::dup2_stdout(&null)?;
    }
    Ok(())
}

impl Session {
    /// Opens the events for `plan`, if they are allowed. The calling thread must live until the recording has ended, since it owns the
    /// rings.
    pub fn open(mut plan: Plan) -> Result<Session> {
        if let Target::Processes(ids) = &mut plan.target {
            for id in ids {
                *id = machine::process_of(*id).with_context(|| format!("no process has the pid {id}"))?;
            }
        }
        let cpus = machine::online_cpus().unwrap_or_default();
        let descriptor_limit = rustix::process::getrlimit(Resource::Nofile);
        // If the limit cannot be raised and is too low, opening an event says so.
        let _ = rustix::process::setrlimit(
            Resource::Nofile,
            Rlimit { current: descriptor_limit.maximum, ..descriptor_limit },
        );
        inheritance::keep_exit_codes();
        let flags = match &mut plan.command {
            Some(command) if plan.gives_runtime_flags => RuntimeFlags::give(command),
            _ => RuntimeFlags::default(),
        };
        let runtimes = Arc::new(Runtimes::new(flags));
        let mut watcher = Watcher::new()?;
        // The keeper starts now, since any later it would inherit the command's events.
        let has_command = plan.command.is_some();
        let keeper = if has_command { Keeper::start(watcher.markers()).map(Some) } else { Ok(None) };
        let keeper = keeper.map_err(|error| anyhow!("runlane cannot start its helper process: {error}"))?;

        let (mut perf, refusal) = match PerfSource::open(&plan.target, plan.frequency, &cpus) {
            Ok(perf) => (perf, None),
            Err(reason) => (PerfSource::default(), Some(reason)),
        };
        watcher.rings = std::mem::take(&mut perf.exec_rings);
        let surround = file::surround(&perf.events, &perf.rings.opened, &cpus);
        Ok(Session { plan, perf, refusal, watcher, keeper, runtimes, surround, descriptor_limit })
    }

    /// One line for the user on each thing that is not recorded, with how to get it.
    pub fn left_out(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(reason) = &self.refusal {
            lines.push(format!(
                "sampling /proc, which leaves out exact switches, short processes and CPU samples; {reason}"
            ));
        }
        lines.extend(
            self.perf.capabilities.and_then(|own| own.left_out(&self.plan.target)).map(str::to_owned),
        );
        if !self.perf.attached.refused.is_empty() {
            let count = self.perf.attached.refused.len();
            lines.push(format!(
                "left out: child processes that run as another user ({count}); sudo adds them"
            ));
        }
        lines
    }

    /// Whether the Enter key will end the recording.
    pub fn takes_enter(&self) -> bool {
        let has_live_view = self.plan.capture.is_some();
        self.plan.command.is_none() && !has_live_view && has_the_terminal()
    }

    /// The records that hold for any part of the recording: where events were opened, the kernel's code, cgroups
    /// and disks.
    fn lasting_records(&self) -> Vec<u8> {
        let Some(capabilities) = self.perf.capabilities else { return Vec::new() };
        let kernel = if capabilities.sees_kernel() { machine::kernel_records() } else { Vec::new() };
        let cgroups = if capabilities.has_cgroups() { machine::cgroup_records() } else { Vec::new() };
        let disks = if capabilities.has_tracepoints() { disks::records() } else { Vec::new() };
        [file::opening_records(&self.perf.rings.opened), kernel, cgroups, disks].concat()
    }

    /// The recorded processes that are already there.
    fn existing_processes(&self) -> Vec<u32> {
        match &self.plan.target {
            Target::Command => Vec::new(),
            Target::Processes(roots) => {
                let mut tree = attach::process_tree(roots);
                tree.retain(|pid| !self.perf.attached.refused.contains(pid));
                tree
            }
            Target::Machine => machine::processes(),
        }
    }

    /// The layout of each opened event's samples, by the event's id.
    fn layouts(&self) -> FxHashMap<u64, SampleLayout> {
        let mut layouts = FxHashMap::default();
        for opened in &self.perf.rings.opened {
            let is_on_task = opened.tid.is_some();
            let on_task = if is_on_task { Some((opened.event, opened.cpu)) } else { None };
            let layout = self.perf.events[opened.event].layout(&self.plan.target);
            layouts.insert(opened.counter.id(), SampleLayout { on_task, ..layout });
        }
        layouts
    }

    /// Starts the command, with the marker pipe in its environment and with what runlane itself inherited.
    fn spawn(&self, mut command: Command) -> Result<Child> {
        if let Some(capture) = &self.plan.capture {
            command.stdin(Stdio::null()).stdout(capture.try_clone()?);
            if io::stderr().is_terminal() {
                command.stderr(capture.try_clone()?);
            }
        }
        if let Some(keeper) = &self.keeper {
            command.env(MARKER_VARIABLE, keeper.marker_path());
        }
        inheritance::pass_on(&mut command, self.descriptor_limit);
        let child = crate::spawn(&mut command)?;
        let _ = release_pipes();
        inheritance::close_extra_descriptors();
        Ok(child)
    }

    /// Starts the recording and the command. The new file exists at once, unless this is a flight recorder.
    /// `symbolizer` finds the tables for unwinding.
    ///
    /// All that can fail comes before the command is started, so an error never leaves it running alone.
    pub fn start(mut self, symbolizer: Arc<Symbolizer>) -> Result<Recording> {
        let takes_enter = self.takes_enter();
        let lasting = self.lasting_records();
        let shared = Arc::new(SharedState { runtimes: Arc::clone(&self.runtimes), ..SharedState::default() });
        let is_flight_recorder = self.plan.flight.is_some();
        let signals = signals::relay(Arc::clone(&shared), is_flight_recorder)?;
        let path = &self.plan.path;
        let draft = match self.plan.flight {
            Some(_) => None,
            None => Some(UnnamedRecording::create(path, &self.surround).map_err(|error| {
                anyhow!(
                    "{}: {error}. Nothing was started; make room, or name another file with -o",
                    path.display()
                )
            })?),
        };
        // The thread is created now, since that can fail, and gets its work below. Threads that it starts share its
        // name.
        let (starter, started) = mpsc::channel::<(Work, RecordSources, Destination)>();
        let thread = thread::Builder::new().name(RECORDER_THREAD.to_owned()).spawn(move || {
            started.recv().ok().map(|(work, sources, destination)| work.run(sources, destination))
        })?;

        let discovery = Prober::prepare();
        let began = machine::now();
        shared.probed_until.store(began, SeqCst);
        self.watcher.rings.enable(&self.plan.target)?;
        self.perf.rings.enable(&self.plan.target)?;
        // Existing processes are listed only once the events are enabled, so that nothing falls between the two.
        let enabled_at = machine::now();
        let pids = self.existing_processes();
        let replaces_perf = self.refusal.is_some();
        // In a pid namespace the scheduler's tracepoints have other ids than `/proc` has.
        let has_schedulers_ids = self.perf.capabilities.is_some_and(Capabilities::has_tracepoints)
            && !machine::is_in_pid_namespace();
        let first_states = match self.plan.target {
            Target::Processes(_) if !replaces_perf => {
                FirstStates::of_attached(&pids, &mut shared.own_records.lock())
            }
            Target::Machine if has_schedulers_ids => {
                FirstStates::of_machine(&pids, &mut shared.own_records.lock())
            }
            _ => FirstStates::default(),
        };
        if self.plan.target != Target::Command {
            shared.own_records.lock().extend(own_events::heartbeat(enabled_at));
        }
        let listing = machine::listing(&pids);
        let layouts = self.layouts();

        // The lock makes a signal that arrives now wait until the command and the keeper are known.
        let mut command = shared.command.lock();
        let started_at = machine::now();
        *command = self.plan.command.take().map(|command| self.spawn(command)).transpose()?;
        let command_pid = command.as_ref().map_or(0, Child::id);
        let is_of_command = self.plan.target == Target::Command;
        let brief = Brief {
            existing: pids,
            command: is_of_command.then_some((command_pid, started_at)),
            target: self.plan.target.clone(),
            sees_kernel: self.perf.capabilities.is_some_and(Capabilities::sees_kernel),
            replaces_perf,
            marker_setting: self
                .keeper
                .as_ref()
                .filter(|_| is_of_command)
                .map(|own| keeper::setting(own.marker_path())),
        };
        // Until the lock is released, the command is not reaped, and so can still be read.
        let prober = Prober::new(brief, discovery, self.runtimes);
        let command_exit =
            command.as_ref().and_then(|child| pidfd_open(Pid::from_child(child), PidfdFlags::empty()).ok());
        *shared.keeper.lock() = self.keeper;
        drop(command);

        let Session { plan, perf: PerfSource { rings, attached, .. }, watcher, surround, .. } = self;
        let ending = EndConditions {
            target: plan.target,
            deadline: plan.duration.map(|duration| Instant::now() + duration),
            takes_enter,
            waits_for_children: plan.waits_for_children,
            all_dead_since: None,
            command_exit,
        };
        let sieve = Sieve::new(machine::is_in_pid_namespace(), attached.may_report_twice);
        let has_live_view = plan.capture.is_some();
        let recent = has_live_view.then(|| {
            Arc::new(RecentRecords::new(
                lasting.clone(),
                &listing,
                first_states.is_of_machine,
                surround.clone(),
            ))
        });
        let work = Work {
            recent: recent.clone(),
            path: plan.path,
            may_replace: plan.may_replace,
            surround,
            lasting,
            listing,
            layouts,
            symbolizer,
            began,
            command_pid,
            has_perf: !replaces_perf,
            shared: Arc::clone(&shared),
        };
        // Only now that the command has started does --force replace an existing file.
        let destination = match (draft, plan.flight) {
            (Some(draft), _) => Destination::File(draft.publish(&work.path, work.may_replace)),
            (None, Some(flight)) => Destination::Window(flight),
            (None, None) => unreachable!("only a flight recorder has no draft"),
        };
        let _ = starter.send((
            work,
            RecordSources { rings, watcher, prober, ending, sieve, first_states },
            destination,
        ));
        Ok(Recording { recent, shared, thread, signals })
    }
}

impl Recording {
    pub fn stop(&self) {
        self.shared.stop();
    }

    pub fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }

    /// Waits for the recording to end.
    pub fn wait(self) -> Ended {
        // Even after a panic, the command must be waited for.
        let outcome = self.thread.join().ok().flatten();
        let outcome = outcome.unwrap_or_else(|| Outcome::of(Err(io::Error::other("the recorder failed"))));
        let mut survivors = Vec::new();
        if outcome.has_target_exited {
            let (_listed_at, pids) = self.shared.recorded_pids.lock().clone();
            let living = pids.into_iter().filter(|&pid| machine::is_alive(pid));
            survivors.extend(living.filter_map(|pid| Some((pid, machine::name_of(pid)?))));
        }
        Ended { outcome, survivors, shared: self.shared, signals: self.signals }
    }
}

impl Ended {
    /// The programs that the kernel stopped recording.
    pub fn escaped(&self) -> Vec<String> {
        self.shared.escaped.lock().iter().cloned().collect()
    }

    /// Removes the files that flags for runtimes have left, and returns those of the settings that some process took.
    pub fn clean_up_after_runtimes(&self) -> Vec<String> {
        let flags = &self.shared.runtimes.flags;
        self.shared.leftovers.lock().remove(flags);
        flags.used()
    }

    pub fn is_command_running(&self) -> bool {
        self.shared.running_command().is_some()
    }

    /// Waits for the command to exit, if there is one, and releases the keeper. Until then signals are still passed on.
    pub fn wait_for_command(&self) -> io::Result<Option<ExitStatus>> {
        // This wait does not reap the command, and so needs no lock that a signal would have to wait for.
        while let Some(pid) = self.shared.running_command() {
            let _ = rustix::process::waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        }
        self.signals.close();
        if let Some(keeper) = self.shared.keeper.lock().take() {
            let survivors: Vec<u32> = self.survivors.iter().map(|&(pid, _)| pid).collect();
            keeper.release(&survivors);
        }
        self.shared.command.lock().as_mut().map(Child::wait).transpose()
    }
}
