//! Puts stacks into words and JSON, and finds the stacks that belong to a wait.
//!
//! A `Code` is a trace's stacks with the function names found for them. A stack's *own function* is the one that best
//! names it: if possible, the innermost that belongs to the program and not to the runtime or the kernel. To *fold* a
//! stack is to drop its innermost frames that belong to the tracer, and with `Depth::Folded` to the scheduler too.

use runlane_analysis::code::{Code, Depth, FunctionId, WaitKind, Weighing};
use runlane_analysis::graph::chain::Woken;
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Span, ThreadIndex, Wake, Waker};
use runlane_trace::stacks::{FrameId, StackId, Symbol, base_name};
use serde_json::{Value, json};

use super::explain;
use super::text::printable;

/// Shown in place of a function where no stack was recorded.
pub const NO_STACK: &str = "(no stack)";

/// One function of a stack, also called a *step*. A frame yields a step for each function inlined into it, then a step
/// for the function that holds the inlined code.
#[derive(Clone, Copy)]
pub struct StackFunction<'a> {
    pub frame: FrameId,
    pub function: FunctionId,
    pub symbol: Option<&'a Symbol>,
    pub is_inlined: bool,
}

/// The functions of one frame, innermost first.
pub fn steps_in(code: &Code, frame: FrameId) -> impl Iterator<Item = StackFunction<'_>> {
    let functions = code.functions.of(frame);
    functions.iter().enumerate().map(move |(depth_in_frame, &function)| StackFunction {
        frame,
        function,
        symbol: code.names.of(frame).map(|symbols| &symbols[depth_in_frame]),
        is_inlined: depth_in_frame + 1 < functions.len(),
    })
}

/// The functions of a whole stack, innermost first.
pub fn steps(code: &Code, stack: StackId) -> impl Iterator<Item = StackFunction<'_>> {
    code.stacks.table.frames_of(stack).flat_map(|frame| steps_in(code, frame))
}

impl StackFunction<'_> {
    /// Where the function is: `causes.c:120`, or else its module. Empty without a symbol, since the function's
    /// made-up name then includes the module.
    pub fn origin(&self, code: &Code) -> String {
        let location = match self.symbol {
            Some(Symbol { file: Some(file), line: Some(line), .. }) => format!("{}:{line}", base_name(file)),
            Some(_) => module_label(code.functions.module_name(self.function)).to_owned(),
            None => String::new(),
        };
        printable(&if self.is_inlined { format!("{location}, inlined") } else { location })
    }
}

/// The symbol, with its file and line, of the stack's [`Code::own_function`].
pub fn own_symbol(code: &Code, stack: StackId) -> Option<Symbol> {
    let own = code.own_function(stack)?;
    steps(code, stack).find(|step| step.function == own)?.symbol.cloned()
}

/// The stack from its [`Code::own_function`] outwards: `lookup_session ← handle_request ← serve`.
pub fn callers(code: &Code, stack: StackId) -> String {
    const MAX_NAMES: usize = 12;
    let own = code.own_function(stack);
    let functions = code.functions_of(stack).skip_while(|&function| Some(function) != own).take(MAX_NAMES);
    let names: Vec<String> = functions.map(|function| function_name(code, Some(function))).collect();
    if names.is_empty() { NO_STACK.to_owned() } else { names.join(" ← ") }
}

pub fn module_label(name: Option<&str>) -> &str {
    match name {
        Some("[kernel.kallsyms]") => "kernel",
        name => name.unwrap_or("(no module)"),
    }
}

pub fn function_name(code: &Code, function: Option<FunctionId>) -> String {
    function.map_or(NO_STACK.to_owned(), |function| printable(&code.functions[function].name))
}

pub fn frames_json(code: &Code, stack: StackId) -> Value {
    let table = &code.stacks.table;
    let frame = |step: StackFunction| {
        json!({
            "function": step.symbol.map(|symbol| &*symbol.function),
            "module": table.module_of(step.frame).map(|module| module.name()),
            "offset": table.frame(step.frame).offset,
            "file": step.symbol.and_then(|symbol| symbol.file.as_deref()),
            "line": step.symbol.and_then(|symbol| symbol.line),
        })
    };
    steps(code, stack).map(frame).collect()
}

/// Says how to record the stacks that `of` needs, for a trace that has none.
pub fn missing(of: Weighing, is_windows: bool) -> String {
    let (kind_of_stack, how) = match (of, is_windows) {
        (Weighing::Goroutines, _) => {
            ("goroutines", "`runlane record`, from a Go program that has its debug information")
        }
        (Weighing::Cpu, true) => ("CPU samples", "`wpr -start CPU`"),
        (Weighing::Cpu, false) => ("CPU samples", "`runlane record` or `perf record -g`"),
        (Weighing::Wakers, true) => {
            ("stacks of wake-ups", "`wpr -start CPU` or xperf's `-stackwalk ReadyThread`")
        }
        (_, true) => ("stacks of switches", "`wpr -start CPU` or xperf's `-stackwalk CSwitch`"),
        (Weighing::Wakers, false) => (
            "stacks of wake-ups",
            "`sudo runlane record` or `perf record -a -g -e sched:sched_switch -e sched:sched_waking`",
        ),
        (_, false) => (
            "stacks of switches",
            "`runlane record`, `perf record -a -g -e sched:sched_switch -e sched:sched_waking` or `trace-cmd record -T -e sched`",
        ),
    };
    format!("The trace has no {kind_of_stack}. Record them with {how}.")
}

/// The stacks of one off-CPU period: where the thread stopped, and from where it was woken.
#[derive(Clone, Copy, Debug, Default)]
pub struct WaitStacks {
    pub stack: Option<StackId>,
    pub wake: Option<Wake>,
    pub waker_stack: Option<StackId>,
    /// False if the thread was only preempted.
    pub is_wait: bool,
}

impl WaitStacks {
    /// The stacks of the off-CPU period that contains `interval`.
    pub fn of(code: &Code, timeline: &Timeline, thread: ThreadIndex, interval: Span) -> WaitStacks {
        let Some(stop) = code.stop_around(timeline, thread, interval) else { return WaitStacks::default() };
        let stack = if stop.stack == StackId::EMPTY { None } else { Some(stop.stack) };
        let waker_stack = stop.wake.and_then(|wake| code.waker_stack(timeline, thread, wake.time));
        WaitStacks { stack, wake: stop.wake, waker_stack, is_wait: stop.has_wait }
    }

    /// The stacks of the wait that `woken` ended.
    pub fn of_wake_up(code: &Code, timeline: &Timeline, woken: &Woken) -> WaitStacks {
        let waker_stack = code.waker_stack(timeline, woken.thread, woken.wake.time);
        let interval = woken.wait.map_or(woken.ready, |wait| wait.span);
        WaitStacks {
            wake: Some(woken.wake),
            waker_stack,
            is_wait: true,
            ..WaitStacks::of(code, timeline, woken.thread, interval)
        }
    }

    pub fn stacks(&self) -> impl Iterator<Item = StackId> + use<> {
        self.stack.into_iter().chain(self.waker_stack)
    }

    /// What the thread waited for, judged from its stack.
    pub fn kind(&self, code: &Code) -> Option<WaitKind> {
        if self.is_wait { code.wait_kind(self.stack?) } else { None }
    }

    /// The waiting thread's functions, without the innermost frames that `depth` hides.
    pub fn thread_steps<'a>(&self, code: &'a Code, depth: Depth) -> Vec<StackFunction<'a>> {
        self.stack.iter().flat_map(|&stack| steps(code, code.folded(stack, depth))).collect()
    }

    /// The waker's functions. An interrupt's stack continues into the thread that it interrupted, which had no part
    /// in the wake-up, so only its kernel frames are kept.
    pub fn waker_steps<'a>(&self, code: &'a Code, depth: Depth) -> Vec<StackFunction<'a>> {
        let is_by_a_thread =
            self.wake.is_some_and(|wake| wake.waker.thread().is_some() || wake.waker == Waker::Unknown);
        let waker_steps = self.waker_stack.iter().flat_map(|&stack| steps(code, code.folded(stack, depth)));
        waker_steps
            .take_while(|step| is_by_a_thread || code.functions[step.function].layer.is_kernel())
            .collect()
    }

    /// The waking thread's [`Code::own_function`], or an interrupt's innermost function.
    pub fn waker_function(&self, code: &Code) -> Option<FunctionId> {
        match self.wake?.waker {
            Waker::Thread(_) => code.own_function(self.waker_stack?),
            _ => self.waker_steps(code, Depth::Folded).first().map(|step| step.function),
        }
    }

    /// `server waited in lookup_session, and was woken by flusher from flush_cache.` Returns `None` if neither stack
    /// was recorded.
    pub fn sentence(&self, code: &Code, timeline: &Timeline, thread: ThreadIndex) -> Option<String> {
        if self.stack.is_none() && self.waker_stack.is_none() {
            return None;
        }
        let mut clauses = Vec::new();
        if let Some(stack) = self.stack {
            let verb = if self.is_wait { "waited" } else { "was preempted" };
            clauses.push(format!("{verb} in {}", function_name(code, code.own_function(stack))));
        }
        if let Some(wake) = self.wake {
            let mut clause = match wake.waker {
                Waker::Thread(waker) => format!("was woken by {}", explain::short_name(timeline, waker)),
                Waker::During(waker) => {
                    format!("was woken while {} ran,", explain::short_name(timeline, waker))
                }
                other => format!("was woken {}", explain::waker(timeline, other)),
            };
            if let Some(function) = self.waker_function(code) {
                clause += &format!(" from {}", function_name(code, Some(function)));
            }
            clauses.push(clause.trim_end_matches(',').to_owned());
        }
        Some(format!("{} {}.", explain::short_name(timeline, thread), clauses.join(", and ")))
    }

    /// The headings for the thread's stack and for its waker's.
    pub fn headings(&self, code: &Code, timeline: &Timeline, thread: ThreadIndex) -> [String; 2] {
        let doing = match self.kind(code) {
            Some(kind) => format!("waits: {}", kind.name()),
            None => if self.is_wait { "waits in" } else { "is preempted in" }.to_owned(),
        };
        let waker =
            self.wake.and_then(|wake| wake.waker.thread()).map(|waker| explain::thread(timeline, waker));
        [
            format!("{} {doing}", explain::thread(timeline, thread)),
            format!("{} wakes it from", waker.as_deref().unwrap_or("an interrupt")),
        ]
    }
}
