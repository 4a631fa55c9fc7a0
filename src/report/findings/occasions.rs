//! The sentences about an *occasion*: something that a program's user saw, such as missed frames or a frozen window.

use runlane_analysis::LoadedTrace;
use runlane_analysis::diagnosis::{Cause, Finding, Occasion};
use runlane_trace::event::ThreadIndex;

use super::sentences::{Wording, thread_name};
use crate::report::text::printable;
use crate::report::units::{count, counted, duration};

/// `1.29 s`, or for several `up to 1.29 s`.
fn up_to(how_many: u64, longest: u64) -> String {
    format!("{}{}", if how_many > 1 { "up to " } else { "" }, duration(longest))
}

fn times(how_many: u64) -> String {
    match how_many {
        1 => "once".to_owned(),
        2 => "twice".to_owned(),
        _ => counted(how_many, "time"),
    }
}

/// The name and the pid of the thread's process, or else the thread's own.
fn process_name(loaded: &LoadedTrace, name: Option<&str>, thread: ThreadIndex) -> String {
    let process = loaded.timeline.process_of(thread);
    let id = process.map_or(loaded.timeline.thread(thread).tid.0, |process| process.pid.0);
    match name.or(process.and_then(|process| process.name.as_deref())) {
        Some(name) => format!("{} {id}", printable(name)),
        None => thread_name(loaded, thread),
    }
}

/// What a subject with this occasion is called.
pub fn name(loaded: &LoadedTrace, occasion: &Occasion, thread: ThreadIndex) -> String {
    match occasion {
        Occasion::Start { package, .. } => printable(package),
        Occasion::Frames { app, .. } => process_name(loaded, app.as_deref(), thread),
        Occasion::NotResponding | Occasion::Pauses { .. } => process_name(loaded, None, thread),
        Occasion::UiDelays { .. } => thread_name(loaded, thread),
    }
}

/// What the user saw, as a sentence without its full stop. `thread` is the one that was waited for.
pub fn headline(loaded: &LoadedTrace, occasion: &Occasion, thread: ThreadIndex) -> String {
    let name = name(loaded, occasion, thread);
    match *occasion {
        Occasion::Frames { count: all, missed_count: 0, .. } => {
            format!("All {} of {name} met their deadlines", counted(all, "frame"))
        }
        Occasion::Frames { count: all, missed_count, deadline, longest, .. } => {
            // A frame that was dropped, or that began late, may be shorter than its deadline.
            let took = if longest > deadline {
                format!(", and took {}", up_to(missed_count, longest))
            } else {
                String::new()
            };
            let frames = counted(all, "frame");
            format!(
                "{} of {frames} of {name} missed the deadline of {}{took}",
                count(missed_count),
                duration(deadline)
            )
        }
        Occasion::Start { ref warmth, count: starts, longest, .. } => {
            let kind = warmth.as_ref().map_or("start".to_owned(), |warmth| format!("{warmth} start"));
            let which = if starts == 1 { format!("The {kind}") } else { counted(starts, &kind) };
            format!("{which} of {name} took {}", up_to(starts, longest))
        }
        Occasion::UiDelays { count: 1, longest } => {
            format!("The UI thread {name} hung for {}", duration(longest))
        }
        Occasion::UiDelays { count: delays, longest } => {
            format!("The UI thread {name} hung {}, for up to {}", times(delays), duration(longest))
        }
        Occasion::NotResponding => format!("{name} hung, and Android reported it as not responding"),
        Occasion::Pauses { count: pauses, longest } => format!(
            "{name} was paused {} for garbage collection, for {}",
            times(pauses),
            up_to(pauses, longest)
        ),
    }
}

/// The remedy for a finding whose occasion says more than its cause.
pub(super) fn remedy(loaded: &LoadedTrace, finding: &Finding) -> Option<&'static str> {
    let is_on_a_ui_thread = !matches!(finding.occasion.as_ref()?, Occasion::Pauses { .. });
    Some(match finding.cause {
        Cause::Unknown if !loaded.timeline.shows_scheduling() && finding.inner_slice.is_some() => {
            "Do less in that slice. Record context switches too, to see whether the thread ran or waited in it."
        }
        Cause::Disk if is_on_a_ui_thread => "Move that reading or writing to a background thread.",
        Cause::Dependency if is_on_a_ui_thread => {
            "Speed up that work, or let the UI thread go on without it and use the result when it comes."
        }
        _ => return None,
    })
}

impl Wording<'_> {
    /// What the user saw, and then where the finding's part of that time went.
    pub(super) fn of_occasion(&self, occasion: &Occasion) -> String {
        let Wording { loaded, finding, .. } = *self;
        let seen = headline(loaded, occasion, finding.thread);
        let cost = duration(finding.cost);
        match *occasion {
            Occasion::Pauses { .. } => format!("{seen}. That is {cost} in all."),
            Occasion::Frames { missed_count, longest_stage, .. } => {
                let process = |thread: ThreadIndex| loaded.timeline.thread(thread).process;
                // The UI thread hands a frame on to the render thread, and does not wait for it.
                let is_handed_on =
                    finding.cause != Cause::Dependency && process(finding.loser) == process(finding.thread);
                let who = |thread: ThreadIndex| {
                    if thread == finding.thread {
                        "the UI thread".to_owned()
                    } else {
                        thread_name(loaded, thread)
                    }
                };
                let (which, were) = match finding.occurrences {
                    _ if missed_count == 1 => ("It".to_owned(), "was"),
                    1 => ("One of them".to_owned(), "was"),
                    some if some >= missed_count => ("They".to_owned(), "were"),
                    some => (format!("{} of them", count(some)), "were"),
                };
                let why = if self.has_no_states() {
                    format!(", and the trace does not show whether {} ran or waited", who(finding.loser))
                } else if is_handed_on {
                    format!(" while {} {}", who(finding.loser), self.losers_part(""))
                } else {
                    format!(" while the UI thread {}", self.victims_part(None))
                };
                let stage = longest_stage.map(|(name, nanos)| {
                    let name = self.short(&printable(loaded.activity.names.get(name)));
                    format!(" The longest stage was '{name}', with {}.", duration(nanos))
                });
                format!("{seen}.{} {which} {were} held up for {cost}{why}.", stage.unwrap_or_default())
            }
            Occasion::UiDelays { .. } => {
                format!("{seen}. For {cost} of that, it {}.", self.victims_part(None))
            }
            Occasion::Start { .. } | Occasion::NotResponding => {
                format!("{seen}. For {cost} of that, its main thread {}.", self.victims_part(None))
            }
        }
    }
}
