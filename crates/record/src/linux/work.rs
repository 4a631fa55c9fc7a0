//! The threads of a running recording, and where their records go.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread::{self, ScopedJoinHandle};

use parking_lot::Mutex;
use runlane_symbols::{Symbolizer, Unwinder};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::format::perf::record;
use runlane_trace::format::perf::write::Surround;
use rustc_hash::FxHashMap;

use super::Shared;
use super::attach::FirstStates;
use super::ending::Ending;
use super::events::Layout;
use super::file::{self, Draft, Writer};
use super::pipeline::{self, Processor};
use super::reserve::Reserve;
use super::rings::Rings;
use super::sieve::Sieve;
use super::unwinding::Unwinding;
use super::watcher::Watcher;
use super::window::{self, Flight, Window};

/// Rounds that await the slower thread. Under load, each is an eighth of a ring or more.
const ROUNDS_AHEAD: usize = 32;

pub struct Sources {
    pub rings: Rings,
    pub watcher: Watcher,
    pub ending: Ending,
    pub sieve: Sieve,
    pub first_states: FirstStates,
}

pub enum Destination {
    /// The error is that of giving the file its name.
    File(io::Result<File>),
    Window(Flight),
}

pub struct Work {
    pub path: PathBuf,
    pub may_replace: bool,
    pub surround: Surround,
    pub lasting: Vec<u8>,
    pub listing: Vec<u8>,
    pub layouts: FxHashMap<u64, Layout>,
    pub symbolizer: Arc<Symbolizer>,
    pub began: u64,
    /// 0 without a command.
    pub command_pid: u32,
    pub shared: Arc<Shared>,
}

pub struct Outcome {
    /// Whether there is a file. After an error, what had been written is still there.
    pub is_saved: io::Result<bool>,
    pub lost: u64,
    pub has_target_exited: bool,
    /// The file holds less than was asked for, since more would have filled the disk or passed `ulimit -f`.
    pub ran_out_of_room: bool,
    /// How many more bytes the file may take for its functions' names.
    pub room_for_names: u64,
    /// The shortest that a flight recorder's window was, if its limit on memory ever cut it short.
    pub shortened_window_nanos: Option<u64>,
}

impl Outcome {
    pub(super) fn of(is_saved: io::Result<bool>) -> Outcome {
        Outcome {
            is_saved,
            lost: 0,
            has_target_exited: false,
            ran_out_of_room: false,
            room_for_names: 0,
            shortened_window_nanos: None,
        }
    }
}

fn joined<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Work {
    pub fn run(self, sources: Sources, destination: Destination) -> Outcome {
        match destination {
            Destination::Window(flight) => self.fly(flight, sources),
            Destination::File(Ok(file)) => self.fill(&file, sources),
            Destination::File(Err(error)) => {
                self.shared.stop();
                Outcome { is_saved: Err(error), ..self.flow(sources, |_, _| Ok(())) }
            }
        }
    }

    /// Gives `keep` all records, in order, until the recording ends or that fails.
    fn flow(&self, sources: Sources, keep: impl FnMut(u64, &[u8]) -> io::Result<()> + Send) -> Outcome {
        let Sources { mut rings, watcher, mut ending, sieve, first_states } = sources;
        let shared = &*self.shared;
        let (rounds, arriving) = mpsc::sync_channel(ROUNDS_AHEAD);
        let (emptied, spare) = mpsc::channel();
        thread::scope(|scope| {
            let watching = scope.spawn(|| watcher.run(shared, self.command_pid, self.began));
            let processing = scope.spawn(move || {
                let monitor = Monitor::default();
                let unwinding = Unwinding::new(Unwinder::new(&self.symbolizer, &monitor), &self.symbolizer);
                let mut processor = Processor::new(&self.layouts, sieve, first_states, unwinding);
                for raw in record::all_in(&self.listing) {
                    processor.pass(&raw, &mut Vec::new());
                }
                processor.run(arriving, &emptied, shared, keep)
            });
            let lost_in_kernel = pipeline::drain(&mut rings, &mut ending, shared, &rounds, &spare);
            shared.note_drained();
            // Its last records must be there for the last round.
            let lost_markers = joined(watching);
            drop(rounds);
            Outcome {
                lost: lost_in_kernel + lost_markers,
                has_target_exited: ending.has_target_exited(shared),
                ..Outcome::of(joined(processing).map(|()| true))
            }
        })
    }

    fn fill(&self, file: &File, sources: Sources) -> Outcome {
        let mut writer = Writer::after_head(file, &self.surround);
        let reserve = Reserve::on_disk_of(file);
        let mut first = Some([&self.lasting[..], &self.listing].concat());
        let mut ran_out_of_room = false;
        let outcome = self.flow(sources, |_, records| {
            for records in first.take().as_deref().into_iter().chain([records]) {
                if !ran_out_of_room && !writer.add_within(reserve, records)? {
                    ran_out_of_room = true;
                    self.shared.stop();
                }
            }
            Ok(())
        });
        let finished = writer.finish();
        Outcome {
            is_saved: outcome.is_saved.and(finished).map(|()| true),
            ran_out_of_room,
            room_for_names: file::room_for_names(file, reserve),
            ..outcome
        }
    }

    fn fly(&self, mut flight: Flight, sources: Sources) -> Outcome {
        let window = Mutex::new(Window::new(&flight, self.lasting.clone(), &self.listing));
        let shared = &*self.shared;
        let (mut outcome, judged) = thread::scope(|scope| {
            let looking = |judge| {
                window::keep_looking(&window, &self.surround, judge, shared).inspect_err(|_| shared.stop())
            };
            let judging = flight.judge.as_mut().map(|judge| scope.spawn(move || looking(judge)));
            let outcome = self.flow(sources, |reach, records| {
                if window.lock().add(reach, records) {
                    shared.stop();
                }
                Ok(())
            });
            (outcome, judging.map_or(Ok(()), joined))
        });
        let save = || {
            if let Some(judge) = flight.judge.as_mut().filter(|_| !window.lock().has_stall()) {
                window::look(&window, &self.surround, judge)?;
            }
            let mut window = window.lock();
            let is_wanted = window.has_stall() || flight.judge.is_none() || shared.is_stopped();
            if is_wanted {
                let file =
                    Draft::create(&self.path, &self.surround)?.publish(&self.path, self.may_replace)?;
                let reserve = Reserve::on_disk_of(&file);
                outcome.ran_out_of_room = !window.save(Writer::after_head(&file, &self.surround), reserve)?;
                outcome.room_for_names = file::room_for_names(&file, reserve);
            }
            judged.map(|()| is_wanted)
        };
        let is_saved = save();
        Outcome { is_saved, shortened_window_nanos: window.lock().shortened_to, ..outcome }
    }
}
