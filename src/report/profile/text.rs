//! Writes stacks as blocks of lines for people, and as the folded lines that flame graph tools read.
//!
//! A *profile* is a list of stacks with their weights. A `Code` is a trace's stacks with the function names found for
//! them. A *step* is one function of a stack, inlined or not.

use std::io::{self, Write};

use runlane_analysis::code::{Code, Depth, FunctionId, Weighed, Weighing};
use unicode_width::UnicodeWidthStr;

use crate::report::code::{NO_STACK, StackFunction, WaitStacks, function_name, steps};
use crate::report::rows::Scale;
use crate::report::text::{escaped, padded};
use crate::report::units::counted;

/// The column of function names is at most this wide. A longer name shifts only its own line.
const ALIGNED_NAME_WIDTH: usize = 48;

/// One indented line for each function, with its source location or module.
pub fn lines(code: &Code, steps: &[StackFunction]) -> Vec<String> {
    let names: Vec<String> = steps.iter().map(|step| function_name(code, Some(step.function))).collect();
    let width = names.iter().map(|name| name.width()).max().unwrap_or(0).min(ALIGNED_NAME_WIDTH);
    let line = |(name, step): (&String, &StackFunction)| {
        let align_right = false;
        format!("    {}  {}", padded(name, width.max(name.width()), align_right), step.origin(code))
            .trim_end()
            .to_owned()
    };
    names.iter().zip(steps).map(line).collect()
}

/// Writes each stack under a line with its weight.
pub fn write_blocks(scale: Scale, of: Weighing, profile: &[Weighed], out: &mut dyn Write) -> io::Result<()> {
    for (number, Weighed { stack, weight, .. }) in profile.iter().enumerate() {
        let is_wait = weight.off_cpu > 0 && of != Weighing::Wakers;
        let occurrences = match of {
            Weighing::Goroutines => counted(weight.count, "sample"),
            Weighing::Wakers => counted(weight.count, "wake-up"),
            _ if is_wait => format!("{} off the CPU", counted(weight.count, "time")),
            _ => counted(weight.count, "sample"),
        };
        let longest = if weight.off_cpu > 0 && weight.count > 1 {
            format!(", longest {}", scale.amount(weight.max))
        } else {
            String::new()
        };
        let kind = match scale.code.wait_kind(*stack) {
            Some(kind) if is_wait => format!(": {}", kind.name()),
            _ => String::new(),
        };
        let gap = if number == 0 { "" } else { "\n" };
        writeln!(
            out,
            "{gap}{} ({}) in {occurrences}{longest}{kind}",
            scale.amount(weight.total),
            scale.share(weight.total)
        )?;
        let lines = lines(scale.code, &steps(scale.code, *stack).collect::<Vec<_>>());
        writeln!(out, "{}", if lines.is_empty() { format!("    {NO_STACK}") } else { lines.join("\n") })?;
    }
    Ok(())
}

/// Writes a waiting thread's stack and its waker's, each under its heading.
pub fn write_wait_stacks(
    code: &Code,
    stacks_of_wait: &WaitStacks,
    headings: [String; 2],
    out: &mut dyn Write,
) -> io::Result<()> {
    let stacks =
        [stacks_of_wait.thread_steps(code, Depth::Folded), stacks_of_wait.waker_steps(code, Depth::Folded)];
    for (heading, steps) in headings.iter().zip(stacks).filter(|(_, steps)| !steps.is_empty()) {
        writeln!(out, "\n{heading}\n{}", lines(code, &steps).join("\n"))?;
    }
    Ok(())
}

/// Writes `root;...;leaf weight` for each stack.
pub fn write_folded(code: &Code, profile: &[Weighed], out: &mut dyn Write) -> io::Result<()> {
    let names: Vec<String> =
        code.functions.list.iter().map(|function| escaped(&function.name).replace(';', ":")).collect();
    let mut path: Vec<FunctionId> = Vec::new();
    let mut line = String::new();
    for weighed in profile {
        path.extend(code.functions_of(weighed.stack));
        line.clear();
        for function in path.drain(..).rev() {
            line.push_str(&names[function.at()]);
            line.push(';');
        }
        writeln!(out, "{} {}", line.strip_suffix(';').unwrap_or(NO_STACK), weighed.weight.total)?;
    }
    Ok(())
}
