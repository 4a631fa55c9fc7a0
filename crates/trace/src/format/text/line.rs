//! Splitting a text into lines, and the parsed form of a line that is an event.

use crate::event::{Time, WakeContext};
use crate::format::linux::scanner::Scanner;
use crate::format::linux::state::parse_number;
use crate::format::linux::{Task, wake_context};

/// Stands for the event of a line that has `<stack trace>` or `<user stack trace>` in place of an event's name.
pub const STACK_FOLLOWS: &[u8] = b"<stack trace>";

/// The tag that closes the events in an HTML page. It can share a line with the last event.
pub const END_OF_EVENTS: &[u8] = b"</script>";

/// The lines of `text` without their endings. In old systrace pages the ending includes a literal `\n\`.
pub fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = memchr::memchr(b'\n', text).map_or(text.len(), |end| end + 1);
        if length == 0 {
            return None;
        }
        let line = text.split_off(..length)?.trim_ascii_end();
        Some(line.strip_suffix(b"\\n\\").unwrap_or(line))
    })
}

/// The ftrace instance, a separate ring buffer, that `trace-cmd report` names before an event. Empty for the
/// main buffer.
pub fn instance(line: &[u8]) -> &[u8] {
    Scanner(line.trim_ascii_start()).take_while(|byte| byte != b' ').strip_suffix(b":").unwrap_or_default()
}

/// A line that is an event, split into its columns.
pub struct EventLine<'a> {
    pub time: Time,
    /// The time is a plain count, which is read as nanoseconds but may be something else.
    pub time_has_no_unit: bool,
    /// `NO_CPU` if the line gives none.
    pub cpu: u32,
    /// The task that was running.
    pub task: Task,
    /// ftrace's column of flags, such as `d..2`. Empty if the line has none.
    pub flags: &'a [u8],
    /// The text before the task's id. It is trusted only for a sample: ftrace prints the tid's last known name there,
    /// which may be that of a later thread.
    pub name: &'a [u8],
    /// All that follows the time, or the CPU if there is no time.
    pub after_columns: &'a [u8],
    /// The event's name, without its system.
    pub event: &'a [u8],
    /// The event's fields.
    pub body: &'a [u8],
}

impl EventLine<'_> {
    /// Whether the line introduces a stack, or names the one frame in which a thread blocked.
    pub fn is_about_a_stack(&self) -> bool {
        matches!(self.event, STACK_FOLLOWS | b"kernel_stack" | b"user_stack" | b"sched_blocked_reason")
    }

    /// Whether the event happened in a thread or in an interrupt. One flag shows that: `h`, `H`, `z` or `Z` for a hard
    /// interrupt, and `s` for a soft one. It is the third flag, or the fourth after a flag for lazy preemption, and no
    /// other flag uses those letters.
    pub fn context(&self) -> WakeContext {
        match self.flags {
            // `trace-cmd report -R` prints the flags as a number, as in `[003]-0x1`.
            [b'-', number @ ..] => str::from_utf8(number)
                .ok()
                .and_then(parse_number)
                .map_or(WakeContext::Unrecorded, wake_context),
            [_, _, rest @ ..] if rest.iter().any(|flag| b"hHzZ".contains(flag)) => WakeContext::Interrupt,
            [_, _, rest @ ..] if rest.contains(&b's') => WakeContext::SoftInterrupt,
            [_, _, _, ..] => WakeContext::Thread,
            _ => WakeContext::Unrecorded,
        }
    }
}
