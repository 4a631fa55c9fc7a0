//! Starts the threads of a running recording, and sends their records to a file or to a flight recorder's window.
//!
//! A *ring* is the buffer that the kernel writes one CPU's records to. A *round* is one reading of all rings. A *flight
//! recorder* keeps only a *window* of the last seconds, in memory, in which its *judge* looks for a stall. The
//! *surround* is what the file has before and after its records.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread::{self, ScopedJoinHandle};

use parking_lot::Mutex;
use runlane_symbols::{Symbolizer, Unwinder};
use runlane_trace::base::monitor::Monitor;
use runlane_trace::format::perf::record;
use runlane_trace::format::perf::write::FileMetadata;
use rustc_hash::FxHashMap;

use super::SharedState;
use super::attach::FirstStates;
use super::ending::EndConditions;
use super::events::SampleLayout;
use super::file::{self, RecordWriter, UnnamedRecording};
use super::pipeline::{self, Processor};
use super::prober::Prober;
use super::recent::RecentRecords;
use super::reserve::Reserve;
use super::rings::Rings;
use super::sieve::Sieve;
use super::unwinding::Unwinding;
use super::watcher::Watcher;
use super::window::{self, Flight, FlightWindow};

/// How many rounds may await the processing thread. Under load, each round is an eighth of a ring or more.
const ROUNDS_AHEAD: usize = 32;

/// Where the records come from, and what filters and ends them. The recording's threads take these over.
pub struct RecordSources {
    pub rings: Rings,
    pub watcher: Watcher,
    pub prober: Prober,
    pub ending: EndConditions,
    pub sieve: Sieve,
    pub first_states: FirstStates,
}

pub enum Destination {
    /// The file, or the error from giving the file its name.
    File(io::Result<File>),
    Window(Flight),
}

/// What the threads of a recording all refer to.
pub struct Work {
    pub path: PathBuf,
    pub may_replace: bool,
    pub surround: FileMetadata,
    /// The records that hold for any part of the recording.
    pub lasting: Vec<u8>,
    /// The records of the processes that existed at the start.
    pub listing: Vec<u8>,
    pub layouts: FxHashMap<u64, SampleLayout>,
    pub symbolizer: Arc<Symbolizer>,
    /// When the recording began, on the events' clock.
    pub began: u64,
    /// 0 without a command.
    pub command_pid: u32,
    /// False if the recording comes from `/proc` alone.
    pub has_perf: bool,
    pub shared: Arc<SharedState>,
    /// Set if there is a live view.
    pub recent: Option<Arc<RecentRecords>>,
}

/// How a recording went.
pub struct Outcome {
    /// Whether there is a file. After an error, what had been written is still there.
    pub is_saved: io::Result<bool>,
    /// How many records and markers were lost.
    pub lost: u64,
    pub has_target_exited: bool,
    /// Whether the file holds less than was asked for, since more would have filled the disk or passed `ulimit -f`.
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

/// Waits for a thread, and passes on its panic.
fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Work {
    /// Records until the end, and saves the result.
    pub fn run(self, sources: RecordSources, destination: Destination) -> Outcome {
        match destination {
            Destination::Window(flight) => self.record_to_window(flight, sources),
            Destination::File(Ok(file)) => self.record_to_file(&file, sources),
            Destination::File(Err(error)) => {
                // Nothing can be saved, so the threads run only to wind the recording down.
                self.shared.stop();
                Outcome { is_saved: Err(error), ..self.run_threads(sources, |_, _| Ok(())) }
            }
        }
    }

    /// Gives `keep` all records in order, each batch with the time up to which they are complete, until the recording
    /// ends or `keep` fails.
    fn run_threads(
        &self,
        sources: RecordSources,
        keep: impl FnMut(u64, &[u8]) -> io::Result<()> + Send,
    ) -> Outcome {
        let RecordSources { mut rings, watcher, prober, mut ending, sieve, first_states } = sources;
        let shared = &*self.shared;
        let (rounds, arriving) = mpsc::sync_channel(ROUNDS_AHEAD);
        let (emptied, spare) = mpsc::channel();
        // Nothing waits for this thread to end, since reading a process that is stuck can block for as long.
        let for_prober = Arc::clone(&self.shared);
        thread::spawn(move || prober.run(&for_prober));
        let wake_watcher = watcher.bell();
        thread::scope(|scope| {
            let watching = scope.spawn(|| watcher.run(shared, self.command_pid, self.began));
            let processing = scope.spawn(move || {
                let monitor = Monitor::default();
                let unwinding = Unwinding::new(
                    Unwinder::new(&self.symbolizer, &monitor),
                    &self.symbolizer,
                    &shared.runtimes,
                );
                let mut processor =
                    Processor::new(&self.layouts, sieve, first_states, unwinding, self.has_perf);
                // The listing is written separately. Here it only tells the processor which processes exist.
                for raw in record::all_in(&self.listing) {
                    processor.process(&raw, &mut Vec::new());
                }
                processor.run(arriving, &emptied, shared, keep)
            });
            let lost_in_kernel = pipeline::drain(&mut rings, &mut ending, shared, &rounds, &spare);
            shared.is_drained.set();
            if let Ok(wake) = wake_watcher {
                wake();
            }
            // The watcher's last records must be there for the last round.
            let lost_markers = join(watching);
            drop(rounds);
            Outcome {
                lost: lost_in_kernel + lost_markers,
                has_target_exited: ending.has_target_exited(shared),
                ..Outcome::of(join(processing).map(|()| true))
            }
        })
    }

    fn record_to_file(&self, file: &File, sources: RecordSources) -> Outcome {
        let mut writer = RecordWriter::after_head(file, &self.surround);
        let reserve = Reserve::on_disk_of(file);
        let mut preamble = Some([&self.lasting[..], &self.listing].concat());
        let mut ran_out_of_room = false;
        let outcome = self.run_threads(sources, |complete_until, records| {
            if let Some(recent) = &self.recent {
                recent.add(complete_until, records);
            }
            let mut add = |records: &[u8]| -> io::Result<()> {
                if ran_out_of_room {
                    return Ok(());
                }
                let did_all_fit = writer.add_within(reserve, records)?;
                if !did_all_fit {
                    ran_out_of_room = true;
                    self.shared.stop();
                }
                Ok(())
            };
            if let Some(preamble) = preamble.take() {
                add(&preamble)?;
            }
            add(records)
        });
        let finished = writer.finish();
        Outcome {
            is_saved: outcome.is_saved.and(finished).map(|()| true),
            ran_out_of_room,
            room_for_names: file::room_for_names(file, reserve),
            ..outcome
        }
    }

    fn record_to_window(&self, mut flight: Flight, sources: RecordSources) -> Outcome {
        let is_of_machine = sources.first_states.is_of_machine;
        let window =
            Mutex::new(FlightWindow::new(&flight, self.lasting.clone(), &self.listing, is_of_machine));
        let shared = &*self.shared;
        let (mut outcome, judged) = thread::scope(|scope| {
            let run_judge = |judge| {
                let judged = window::keep_judging(&window, &self.surround, judge, shared);
                if judged.is_err() {
                    shared.stop();
                }
                judged
            };
            let judging = flight.judge.as_mut().map(|judge| scope.spawn(move || run_judge(judge)));
            let outcome = self.run_threads(sources, |complete_until, records| {
                let has_whole_stall = window.lock().add(complete_until, records);
                if has_whole_stall {
                    shared.stop();
                }
                Ok(())
            });
            (outcome, judging.map_or(Ok(()), join))
        });
        let save = || {
            // The judge has not seen the last records yet.
            if let Some(judge) = &mut flight.judge
                && !window.lock().has_stall()
            {
                window::judge_once(&window, &self.surround, judge)?;
            }
            let mut window = window.lock();
            let is_wanted = window.has_stall() || flight.judge.is_none() || shared.is_stopped();
            if is_wanted {
                let file = UnnamedRecording::create(&self.path, &self.surround)?
                    .publish(&self.path, self.may_replace)?;
                let reserve = Reserve::on_disk_of(&file);
                outcome.ran_out_of_room =
                    !window.save(RecordWriter::after_head(&file, &self.surround), reserve)?;
                outcome.room_for_names = file::room_for_names(&file, reserve);
            }
            judged.map(|()| is_wanted)
        };
        let is_saved = save();
        Outcome { is_saved, shortened_window_nanos: window.lock().shortened_to, ..outcome }
    }
}
