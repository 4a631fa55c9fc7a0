//! Puts a blocked call into words and JSON: the system call, its *object* (what it waited on) and that object's holder.
//!
//! Paths, addresses and holders' names come from the trace, so every one of them is made printable here.

use runlane_analysis::LoadedTrace;
use runlane_analysis::code::Mechanism;
use runlane_analysis::graph::{Expiry, ThreadWait, WaitCall};
use runlane_model::activity::{CallId, NameId};
use runlane_trace::event::{Time, WaitTarget};
use serde_json::{Value, json};

use super::explain::{listed, short_name};
use super::findings::{mechanism_words, thread_name};
use super::text::{printable, shortened_at_front};

/// Enough for any path that a person would type.
pub const FULL_WIDTH: usize = 200;

/// One call, with the room that a name may take.
#[derive(Clone, Copy)]
pub struct CallWords<'a> {
    pub loaded: &'a LoadedTrace<'a>,
    pub id: CallId,
    pub max_name_width: usize,
}

impl<'a> CallWords<'a> {
    pub fn new(loaded: &'a LoadedTrace<'a>, id: CallId) -> CallWords<'a> {
        CallWords { loaded, id, max_name_width: FULL_WIDTH }
    }

    fn text(&self, name: NameId) -> String {
        // A path's last part tells the most.
        shortened_at_front(&printable(self.loaded.activity.names.get(name)), self.max_name_width)
    }

    fn target(&self) -> WaitTarget {
        self.loaded.call(self.id).target
    }

    /// The system call's name. For a hidden call it is the kernel's function that the thread waited in.
    pub fn system_call(&self) -> Option<String> {
        self.loaded.call(self.id).name.map(|name| self.text(name))
    }

    pub fn object(&self) -> Option<String> {
        self.loaded.call(self.id).object.map(|name| self.text(name))
    }

    /// The system call, or a plainer word where that says too little.
    pub fn short_call(&self) -> Option<String> {
        let word = match self.target() {
            WaitTarget::Mutex => "mutex",
            WaitTarget::InterpreterLock => "GIL",
            WaitTarget::RuntimeLock => "lock",
            WaitTarget::Collector => "GC pause",
            WaitTarget::Background | WaitTarget::Scheduler => "idle",
            WaitTarget::Join => "join",
            WaitTarget::Timer => "sleep",
            WaitTarget::PageFault => "page fault",
            WaitTarget::Stopped => "stopped",
            _ => return self.system_call(),
        };
        Some(word.to_owned())
    }

    /// Whether the object has no name but the kernel's number for it, which means nothing to a reader.
    fn is_nameless(&self) -> bool {
        let name = self.loaded.call(self.id).object.map(|name| self.loaded.activity.names.get(name));
        name.is_none_or(|name| name.starts_with("pipe:[") || name.starts_with("socket:["))
    }

    /// What follows "waited": `for a reply from 10.0.0.9:5432`.
    pub fn awaited(&self) -> String {
        self.awaited_on(self.object())
    }

    /// Like [`Self::awaited`], for many waits whose objects are `names`, the chief one first.
    pub fn awaited_on_any(&self, names: &[NameId], max_names: usize) -> String {
        self.awaited_on(self.objects(names, max_names))
    }

    /// Like [`Self::object`], for many waits whose objects are `names`, the chief one first.
    pub fn objects(&self, names: &[NameId], max_names: usize) -> Option<String> {
        let has_lasting_names =
            matches!(self.target(), WaitTarget::File | WaitTarget::FileLock | WaitTarget::Server);
        if names.len() < 2 || !has_lasting_names {
            return self.object();
        }
        let mut texts: Vec<String> = names.iter().map(|&name| self.text(name)).collect();
        // Files beside the first need not repeat its folder.
        let first = self.loaded.activity.names.get(names[0]);
        if let Some((folder, _)) = first.rsplit_once('/') {
            for (text, &name) in texts.iter_mut().zip(names).skip(1) {
                match self.loaded.activity.names.get(name).strip_prefix(folder) {
                    Some("") => *text = "its folder".to_owned(),
                    Some(rest) if rest.starts_with('/') => {
                        *text = shortened_at_front(&printable(&rest[1..]), self.max_name_width);
                    }
                    _ => {}
                }
            }
        }
        Some(listed(texts.into_iter(), max_names, ", ", " and "))
    }

    fn awaited_on(&self, object: Option<String>) -> String {
        let call = self.loaded.call(self.id);
        let name = self.system_call();
        let after =
            |words: &str| object.as_ref().map(|object| format!(" {words}{object}")).unwrap_or_default();
        let in_call = name.as_ref().map(|name| format!("in {name}")).unwrap_or_default();
        let is_nameless = self.is_nameless();
        match call.target {
            WaitTarget::File if name.is_some() => format!("for the disk, {in_call}{}", after("on ")),
            WaitTarget::File => format!("for the disk{}", after("on ")),
            WaitTarget::Pipe if name.as_deref().is_some_and(|name| name.starts_with("open")) => {
                format!("for the other end of the named pipe{}", after(""))
            }
            WaitTarget::Pipe if is_nameless && call.is_write => "to write to a full pipe".to_owned(),
            WaitTarget::Pipe if is_nameless => "to read from a pipe".to_owned(),
            WaitTarget::Pipe if call.is_write => format!("to write to the full pipe{}", after("")),
            WaitTarget::Pipe => format!("to read from the pipe{}", after("")),
            WaitTarget::Server | WaitTarget::Peer if is_nameless && call.is_write => {
                "to write to a socket".to_owned()
            }
            WaitTarget::Server | WaitTarget::Peer if is_nameless => "to read from a socket".to_owned(),
            WaitTarget::Server if name.as_deref() == Some("connect") => format!("to connect{}", after("to ")),
            // A connection that is being made is polled for writing too.
            WaitTarget::Server if call.is_write && !name.as_deref().is_some_and(is_a_write) => {
                format!("to connect or send{}", after("to "))
            }
            WaitTarget::Server => {
                if call.is_write {
                    format!("to send{}", after("to "))
                } else {
                    format!("for a reply{}", after("from "))
                }
            }
            WaitTarget::Peer if call.is_write => format!("to send{}", after("to a client, ")),
            WaitTarget::Peer => format!("for data{}", after("from a client, ")),
            WaitTarget::Listener => format!("for a client{}", after("on ")),
            WaitTarget::Events => format!("for events{}", after("on ")),
            WaitTarget::Child => "for a child process".to_owned(),
            WaitTarget::Join => "for a thread to end".to_owned(),
            WaitTarget::FileLock => format!("for a lock{}", after("on ")),
            WaitTarget::Mutex => format!("for a lock{}", after("at ")),
            WaitTarget::InterpreterLock => "for the GIL".to_owned(),
            WaitTarget::RuntimeLock => format!("for {}", object.as_deref().unwrap_or("a lock")),
            WaitTarget::Collector => format!("for garbage collection{}", after("of ")),
            WaitTarget::Background => "for work from its runtime".to_owned(),
            WaitTarget::Scheduler => "for a goroutine to run".to_owned(),
            WaitTarget::Futex => format!("for a lock or a condition{}", after("at ")),
            WaitTarget::KernelLock => format!("for a lock of the kernel{}", after("at ")),
            WaitTarget::Timer => "for a timer".to_owned(),
            WaitTarget::Terminal if call.is_write => format!("to write to the terminal{}", after("")),
            WaitTarget::Terminal => format!("for input from the terminal{}", after("")),
            WaitTarget::Signal => "for a signal".to_owned(),
            WaitTarget::PageFault => "for a page of memory to be read in".to_owned(),
            WaitTarget::Stopped => "while a signal or a debugger had stopped it".to_owned(),
            WaitTarget::Hidden if name.is_some() => format!("in the kernel's {}", name.unwrap_or_default()),
            WaitTarget::Hidden => "in a call that the recorder could not read".to_owned(),
            WaitTarget::Unknown if name.is_some() => format!("{in_call}{}", after("on ")),
            WaitTarget::Unknown => "in the kernel".to_owned(),
        }
    }

    /// The process that has the object, by the name that the recorder gave it: `python3 412 (backup.py)`.
    pub fn holder_process(&self) -> Option<String> {
        let call = self.loaded.call(self.id);
        let pid = call.holder_pid?;
        let name = printable(self.loaded.activity.names.get(call.holder_name?));
        Some(match name.split_once(" (") {
            Some((program, argument)) => format!("{program} {pid} ({argument}"),
            None => format!("{name} {pid}"),
        })
    }

    /// A clause that names the process with the object, to follow [`Self::awaited`]. It may be empty.
    pub fn holder_process_clause(&self, time: Time) -> String {
        let Some(process) = self.holder_process() else { return String::new() };
        let is_recorded = self.loaded.recorded_holder_process(self.id, time).is_some();
        self.holder_clause(&process) + if is_recorded { "" } else { ", which was not recorded" }
    }

    /// A clause that names `holder`, to follow [`Self::awaited`].
    pub fn holder_clause(&self, holder: &str) -> String {
        match self.target() {
            WaitTarget::Server => format!(", served by {holder}"),
            WaitTarget::Pipe | WaitTarget::Peer => format!(", whose other end is with {holder}"),
            WaitTarget::Child | WaitTarget::Join => format!(": {holder}"),
            _ => format!(" held by {holder}"),
        }
    }
}

/// The call and its object in a few columns, for a lane: `fdatasync events.db`.
pub fn label(loaded: &LoadedTrace, call: WaitCall) -> String {
    let words = CallWords::new(loaded, call.id);
    let holder = call.holder.map(|holder| short_name(loaded.timeline, holder));
    let object = match call.target {
        WaitTarget::File | WaitTarget::FileLock => {
            words.object().map(|path| path.rsplit('/').next().unwrap_or_default().to_owned())
        }
        WaitTarget::Child | WaitTarget::Join => holder.or_else(|| words.holder_process()),
        target if target.is_mutex() => holder.map(|holder| format!("held by {holder}")),
        WaitTarget::Pipe if words.is_nameless() => Some("pipe".to_owned()),
        WaitTarget::Futex | WaitTarget::Collector | WaitTarget::Scheduler => None,
        _ => words.object(),
    };
    [words.short_call(), object].into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn is_a_write(system_call: &str) -> bool {
    system_call.starts_with("send") || system_call.contains("write")
}

/// What follows "waits", for one wait at `time`: `for a lock on state.lock held by backup 412`.
pub fn of_one_wait(loaded: &LoadedTrace, call: WaitCall, time: Time, max_name_width: usize) -> String {
    let words = CallWords { loaded, id: call.id, max_name_width };
    let mut text = words.awaited();
    match call.holder {
        Some(holder) => text += &words.holder_clause(&thread_name(loaded, holder)),
        None => text += &words.holder_process_clause(time),
    }
    if call.has_other_holders {
        text += ", among others";
    }
    text
}

/// A sentence on one wait's call: `It is in flock, for a lock on state.lock held by backup 412.`
fn sentence(loaded: &LoadedTrace, call: WaitCall, time: Time) -> String {
    let words = CallWords::new(loaded, call.id);
    let awaited = of_one_wait(loaded, call, time, FULL_WIDTH);
    let in_call = match words.system_call() {
        Some(name) if !awaited.contains(&format!("in {name}")) && call.target != WaitTarget::Hidden => {
            format!(" in {name}")
        }
        _ => String::new(),
    };
    let is_timed = matches!(call.target, WaitTarget::Timer | WaitTarget::Signal);
    let ending = if call.expiry == Expiry::TimedOut && !is_timed { ", until it times out" } else { "" };
    if call.is_borrowed {
        format!("It was too short to be seen, but a like wait near it was{in_call} {awaited}.")
    } else {
        format!("It waits{in_call} {awaited}{ending}.")
    }
}

/// What held up a wait, where the kernel's stack or the connection's state says more than the call does.
fn telling_mechanism(loaded: &LoadedTrace, wait: &ThreadWait) -> Option<Mechanism> {
    let trouble =
        wait.call.filter(|call| !call.is_borrowed).and_then(|call| loaded.call(call.id).tcp_trouble);
    let of_stack =
        || loaded.code?.mechanism_of_wait(wait.stack).filter(|mechanism| !mechanism.is_of_a_disk());
    trouble.map(Mechanism::Tcp).or_else(of_stack)
}

/// Like [`label`], for a wait that may have a mechanism and no call: `inode lock: write app.log`.
pub fn label_of_wait(loaded: &LoadedTrace, wait: &ThreadWait) -> Option<String> {
    let call = wait.call.map(|call| label(loaded, call)).filter(|label| !label.is_empty());
    match (telling_mechanism(loaded, wait).map(mechanism_words), call) {
        (Some(mechanism), Some(call)) => Some(format!("{mechanism}: {call}")),
        (mechanism, call) => call.or(mechanism.map(str::to_owned)),
    }
}

/// A sentence on one wait's mechanism or call, if it has either.
pub fn sentence_of_wait(loaded: &LoadedTrace, wait: &ThreadWait, time: Time) -> Option<String> {
    match awaited_by_mechanism(loaded, wait) {
        Some(awaited) => Some(format!("It waits {awaited}.")),
        None => Some(sentence(loaded, wait.call?, time)),
    }
}

/// What follows "waits", if the wait has a telling mechanism: `in write on app.log (inode lock)`.
pub fn awaited_by_mechanism(loaded: &LoadedTrace, wait: &ThreadWait) -> Option<String> {
    let mechanism = mechanism_words(telling_mechanism(loaded, wait)?);
    let words = wait.call.map(|call| CallWords::new(loaded, call.id));
    let call = words.and_then(|words| words.system_call()).unwrap_or("the kernel".to_owned());
    let on_object = words.and_then(|words| words.object()).map(|name| format!(" on {name}"));
    Some(format!("in {call}{} ({mechanism})", on_object.unwrap_or_default()))
}

/// The facts of a call. The text in it is as the trace has it.
pub fn to_json(loaded: &LoadedTrace, id: CallId) -> Value {
    let call = loaded.call(id);
    let text = |name: Option<NameId>| name.map(|name| loaded.activity.names.get(name));
    json!({
        "name": text(call.name),
        "target": call.target.name(),
        "object": text(call.object),
        "is_write": call.is_write,
        "holder_pid": call.holder_pid.map(|pid| pid.0),
        "holder_name": text(call.holder_name),
    })
}
