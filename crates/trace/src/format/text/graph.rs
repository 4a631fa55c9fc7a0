//! Parses the lines of the function_graph tracer, which prints other events as comments among its function calls.
//!
//! ```text
//! time |  cpu)  comm-tid  |  flags |  duration |  /* event: ... */      the task and the flags are optional
//! ```

use memchr::memmem;

use super::columns;
use super::line::EventLine;
use crate::format::linux::Task;
use crate::format::linux::scanner::Scanner;

/// A line that holds no event gets the event name `function`.
#[cold]
pub fn parse(text: &[u8]) -> Option<EventLine<'_>> {
    let (stamp, rest) = text.split_at(memchr::memchr(b'|', text)?);
    let (time, time_has_no_unit) = columns::time(Scanner(stamp).last_spaces())?;
    if time_has_no_unit {
        return None;
    }
    let mut rest = Scanner(&rest[1..]);
    let cpu = u32::try_from(rest.spaces().unsigned()?).ok()?;
    let Scanner(rest) = *rest.literal(b")")?;

    let (cells, comment) = rest.split_at(memmem::find(rest, b"/* ").unwrap_or(rest.len()));
    let mut cells = cells.split(|&byte| byte == b'|').map(<[u8]>::trim_ascii);
    let is_comment_alone = cells.next_back()?.is_empty();
    let mut task = Task::UNKNOWN;
    let mut flags = &[][..];
    let has_cpu = true;
    for cell in cells {
        match columns::task(&mut Scanner(cell), has_cpu) {
            Some(named) if cell.contains(&b'-') => task = named,
            _ if columns::are_flags(cell) => flags = cell,
            _ => {}
        }
    }
    let inside = comment.strip_prefix(b"/*").map(|inside| inside.strip_suffix(b" */").unwrap_or(inside));
    // A comment after a brace names a function, not an event.
    let parsed_event = if is_comment_alone { inside.and_then(columns::event) } else { None };
    let (event, body) = parsed_event.unwrap_or((b"function", &[]));
    Some(EventLine { time, time_has_no_unit, cpu, task, flags, name: &[], after_columns: &[], event, body })
}
