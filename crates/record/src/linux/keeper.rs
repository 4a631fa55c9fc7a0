//! The *keeper*: a small helper process that stands beside the command, for two things that the recorder cannot do
//! itself.
//!
//! - It keeps the marker pipe open for as long as the command or a child may write to it. They can outlive the
//!   recorder, and would then die of SIGPIPE or of a path that is gone.
//! - It witnesses signals, so that the recorder does not pass one on a second time. Nothing in a signal says whether it
//!   was sent to the whole process group, and so has reached the command already. But if it was, the keeper got it too.
//!
//! The keeper is runlane's own program under another name, so that `pkill runlane` does not reach it.
//!
//! The *marker pipe* is a pipe to which the recorded command may write lines of text, which become markers in the
//! trace.

use std::ffi::c_int;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use runlane_trace::os::process;
use rustix::event::{PollFd, PollFlags, Timespec};

use super::{machine, signals};

/// The environment variable that gives the command the path of the marker pipe.
pub const MARKER_VARIABLE: &str = "RUNLANE_MARKER";
/// The keeper's `argv[0]` and process name.
const NAME: &str = runlane_trace::event::RECORDER_HELPER;
/// The keeper's descriptor for the pipe. A shell's `>` empties whatever the pipe's path names, and a process that gets
/// the keeper's pid later is unlikely to use so high a descriptor.
const PIPE_DESCRIPTOR: RawFd = 907;
/// How often a keeper whose recorder has gone checks whether any process still needs it.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);

// Each request to the keeper is one of these bytes and a 32-bit number.
/// Asks whether the keeper has received the signal with this number. The answer is 1 or 0.
const ASK_ABOUT_SIGNAL: u8 = b's';
/// Tells the keeper to stay for as long as the process with this pid lives. There is no answer.
const OUTLIVE_PROCESS: u8 = b'p';

/// The recorder's handle to the keeper.
pub struct Keeper {
    process: Child,
    marker_path: String,
}

fn path_of(pid: u32, descriptor: RawFd) -> String {
    format!("/proc/{pid}/fd/{descriptor}")
}

fn read_number(from: &mut impl Read) -> io::Result<u32> {
    let mut bytes = [0; 4];
    from.read_exact(&mut bytes)?;
    Ok(u32::from_le_bytes(bytes))
}

/// The entry of the environment that gives the pipe's path.
pub fn setting(marker_path: &str) -> String {
    format!("{MARKER_VARIABLE}={marker_path}")
}

/// Whether the process was started with `setting` in its environment.
pub fn has_setting(pid: u32, setting: &str) -> bool {
    std::fs::read(format!("/proc/{pid}/environ")).is_ok_and(|environment| {
        environment.split(|&byte| byte == 0).any(|entry| entry == setting.as_bytes())
    })
}

/// The processes that were started with the pipe's path in their environment.
fn processes_knowing(marker_path: &str, keeper: u32) -> Vec<u32> {
    let setting = setting(marker_path);
    let keeper_start = process::start_ticks(keeper);
    let knows = |&pid: &u32| process::start_ticks(pid) >= keeper_start && has_setting(pid, &setting);
    machine::processes().into_iter().filter(knows).collect()
}

impl Keeper {
    pub fn start(markers: &PipeReader) -> io::Result<Keeper> {
        let mut command = Command::new("/proc/self/exe");
        command.arg0(NAME).current_dir("/");
        // The pipe goes in place of standard error, as that takes no unsafe code.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(markers.try_clone()?);
        let mut keeper = Keeper { process: command.spawn()?, marker_path: String::new() };
        // The keeper starts by sending its descriptor for the pipe.
        keeper.marker_path = path_of(keeper.pid(), keeper.read_answer()? as RawFd);
        Ok(keeper)
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// The pipe's path under `/proc`, which names the pipe without putting a file anywhere.
    pub fn marker_path(&self) -> &str {
        &self.marker_path
    }

    fn request(&mut self, kind: u8, number: u32) -> io::Result<()> {
        let requests = self.process.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        requests.write_all(&[&[kind][..], &number.to_le_bytes()].concat())
    }

    fn read_answer(&mut self) -> io::Result<u32> {
        read_number(self.process.stdout.as_mut().ok_or(io::ErrorKind::BrokenPipe)?)
    }

    /// Whether the keeper has received this signal since it was last asked about it.
    pub fn has_witnessed(&mut self, signal: c_int) -> bool {
        self.request(ASK_ABOUT_SIGNAL, signal as u32)
            .and_then(|()| self.read_answer())
            .is_ok_and(|answer| answer == 1)
    }

    /// Ends the keeper, or leaves it running for the processes that still need it. `survivors` names the recorded
    /// processes that are known to go on, since a server may have overwritten its environment.
    pub fn release(mut self, survivors: &[u32]) {
        let users = [survivors, &processes_knowing(&self.marker_path, self.pid())].concat();
        for &pid in &users {
            let _ = self.request(OUTLIVE_PROCESS, pid);
        }
        if users.is_empty() && self.process.kill().is_ok() {
            let _ = self.process.wait();
        }
    }
}

/// Whether this process was started as the keeper, and so should call [`serve`].
pub fn is_this_process() -> bool {
    std::env::args_os().eq([NAME])
}

/// The keeper's main function.
pub fn serve() -> io::Result<()> {
    super::inheritance::close_extra_descriptors();
    rustix::thread::set_name(&std::ffi::CString::new(NAME)?)?;
    // If `PIPE_DESCRIPTOR` is beyond the limit on descriptors, the lowest free one serves.
    let pipe = rustix::io::fcntl_dupfd_cloexec(io::stderr(), PIPE_DESCRIPTOR)
        .or_else(|_| rustix::io::fcntl_dupfd_cloexec(io::stderr(), 0))?;
    let marker_path = path_of(std::process::id(), pipe.as_raw_fd());
    let mut users = Vec::new();
    // This ends with an error once the recorder has ended or been killed.
    let _ = answer_requests(pipe.as_raw_fd(), &mut users);
    // A daemon leaves the terminal's session, and so must the keeper that it depends on.
    let _ = rustix::process::setsid();
    discard_markers(pipe.into(), &marker_path, users)
}

/// Sends the descriptor `pipe`, and then serves the recorder's requests. Adds the processes to outlive to `users`.
fn answer_requests(pipe: RawFd, users: &mut Vec<u32>) -> io::Result<()> {
    let witnessed = signals::RELAYED.map(|signal| (signal, Arc::new(AtomicBool::new(false))));
    for (signal, flag) in &witnessed {
        signal_hook::flag::register(*signal, Arc::clone(flag))?;
    }
    let answer = |number: u32| {
        io::stdout().write_all(&number.to_le_bytes())?;
        io::stdout().flush()
    };
    answer(pipe as u32)?;
    loop {
        let mut kind = [0];
        io::stdin().read_exact(&mut kind)?;
        let number = read_number(&mut io::stdin())?;
        if kind == [OUTLIVE_PROCESS] {
            users.push(number);
        } else {
            let asked = witnessed.iter().find(|(signal, _)| *signal as u32 == number);
            // Reading the flag also clears it for the next request.
            let was_received = asked.is_some_and(|(_, flag)| flag.swap(false, SeqCst));
            answer(was_received.into())?;
        }
    }
}

/// Reads and discards markers, until no process is left that has the pipe open, knows its path, or is one of `users`.
fn discard_markers(mut pipe: PipeReader, marker_path: &str, mut users: Vec<u32>) -> io::Result<()> {
    let is_non_blocking = true;
    rustix::io::ioctl_fionbio(&pipe, is_non_blocking)?;
    loop {
        // Reading ends without an error only if the pipe has no writer.
        let has_writer = io::copy(&mut pipe, &mut io::sink()).is_err();
        users.retain(|&pid| machine::is_alive(pid));
        if users.is_empty() {
            users = processes_knowing(marker_path, std::process::id());
        }
        if users.is_empty() && !has_writer {
            return Ok(());
        }
        // Without a writer, polling would return at once.
        let _writer = std::fs::File::options().write(true).open(marker_path)?;
        let next_check = Instant::now() + CHECK_INTERVAL;
        while let Some(left) = next_check.checked_duration_since(Instant::now()) {
            let mut watched = [PollFd::new(&pipe, PollFlags::IN)];
            let _ = rustix::event::poll(&mut watched, Timespec::try_from(left).ok().as_ref());
            let _ = io::copy(&mut pipe, &mut io::sink());
        }
    }
}
