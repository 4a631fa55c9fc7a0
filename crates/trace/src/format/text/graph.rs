//! The function_graph tracer's lines, in which other events are comments.
//!
//! ```text
//! time |  cpu)  comm-tid  |  flags |  duration |  /* event: ... */      the task and the flags are optional
//! ```

use memchr::memmem;

use super::line::{self, Line};
use crate::format::linux::Task;
use crate::format::linux::scanner::Scanner;

#[cold]
pub fn parse(text: &[u8]) -> Option<Line<'_>> {
    let (stamp, rest) = text.split_at(memchr::memchr(b'|', text)?);
    let (time, is_bare_count) = line::time(Scanner(stamp).last_spaces()).filter(|&(_, is_bare)| !is_bare)?;
    let mut rest = Scanner(&rest[1..]);
    let cpu = u32::try_from(rest.spaces().unsigned()?).ok()?;
    let rest = rest.literal(b")")?.0;

    let (columns, comment) = rest.split_at(memmem::find(rest, b"/* ").unwrap_or(rest.len()));
    let mut columns = columns.split(|&byte| byte == b'|').map(<[u8]>::trim_ascii);
    let is_comment_alone = columns.next_back()?.is_empty();
    let mut task = Task::UNKNOWN;
    let mut flags = &[][..];
    for column in columns {
        match line::task(&mut Scanner(column), true) {
            Some(named) if column.contains(&b'-') => task = named,
            _ if line::are_flags(column) => flags = column,
            _ => {}
        }
    }
    let inside = comment.strip_prefix(b"/*").map(|inside| inside.strip_suffix(b" */").unwrap_or(inside));
    let (event, body) =
        inside.filter(|_| is_comment_alone).and_then(line::event).unwrap_or((b"function", &[]));
    Some(Line { time, is_bare_count, cpu, task, flags, name: &[], after_columns: &[], event, body })
}
