//! Reports on a trace's stacks: how many there are, which modules lack symbols, why, and how to get them.
//!
//! A `Code` is a trace's stacks with the function names found for them. A `Weighing` says what a profile measures, such
//! as CPU time or time off the CPU.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use runlane_analysis::code::{Code, Weighing};
use runlane_symbols::MissingSymbols;
use runlane_trace::event::Tid;
use runlane_trace::stacks::{Module, ModuleId, ModuleKind, StackId, StackRole, Unit};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::text::printable;
use super::{explain, units};

const MAX_MODULES_PER_SENTENCE: usize = 4;

/// One stack's weight is capped at this, so that sums cannot overflow.
const MAX_STACK_WEIGHT: u64 = 1 << 40;

/// A module with frames that have no function name. Modules with the same name and reason count as one.
pub struct UnnamedModule {
    pub name: String,
    /// The total weight of the stacks that have an unnamed frame in the module.
    pub weight: u64,
    /// Why the symbols are missing, and what to do about it.
    pub reason: String,
}

/// The modules that lack symbols in `stacks`, heaviest first. Each stack comes with its weight.
pub fn unnamed(code: &Code, stacks: impl Iterator<Item = (StackId, u64)>) -> Vec<UnnamedModule> {
    if code.names.lacks.is_empty() {
        return Vec::new();
    }
    let table = &code.stacks.table;
    let mut weights: FxHashMap<ModuleId, u64> = FxHashMap::default();
    let mut modules_in_stack: Vec<ModuleId> = Vec::new();
    for (stack, weight) in stacks {
        let unnamed_frames = table.frames_of(stack).filter(|&frame| code.names.of(frame).is_none());
        modules_in_stack.extend(unnamed_frames.filter_map(|frame| table.frame(frame).module));
        modules_in_stack.sort_unstable();
        modules_in_stack.dedup();
        for module in modules_in_stack.drain(..) {
            *weights.entry(module).or_default() += weight.min(MAX_STACK_WEIGHT);
        }
    }
    let mut by_name: BTreeMap<(&str, String), u64> = BTreeMap::new();
    for (id, weight) in weights {
        if let Some(lack) = code.names.lacks.get(&id) {
            let module = table.module(id);
            *by_name.entry((module.name(), reason(module, lack))).or_default() += weight;
        }
    }
    let mut modules: Vec<UnnamedModule> = by_name
        .into_iter()
        .map(|((name, reason), weight)| UnnamedModule { name: name.to_owned(), weight, reason })
        .collect();
    modules.sort_by_key(|module| Reverse(module.weight));
    modules
}

/// Like [`unnamed`], over all stacks. A stack weighs the number of times that it occurs.
pub fn unnamed_in_whole_trace(code: &Code) -> Vec<UnnamedModule> {
    let mut counts = vec![0; code.stacks.table.stack_count()];
    for (_, series) in StackRole::ALL.into_iter().flat_map(|role| code.stacks.all(role)) {
        for occurrence in series.iter() {
            counts[occurrence.stack.at()] += 1;
        }
    }
    unnamed(code, (0..).map(StackId).zip(counts).filter(|&(_, count)| count > 0))
}

/// Why `module` has no symbols, and how to supply them.
fn reason(module: &Module, lack: &MissingSymbols) -> String {
    let is_windows = matches!(module.kind, ModuleKind::Pe | ModuleKind::Driver);
    let is_linux_kernel = module.kind.is_kernel() && !is_windows;
    let remedy = match module.kind {
        _ if is_linux_kernel => {
            "give a copy of the recorded machine's /proc/kallsyms, made by root, with --kallsyms"
        }
        _ if is_windows => {
            "name a folder of PDB files with --symbols, or a server with --symbol-server; --fetch-symbols uses the servers in _NT_SYMBOL_PATH"
        }
        ModuleKind::Jit => "have the runtime write /tmp/perf-PID.map, and name its folder with --symbols",
        _ => {
            "name the binaries' folder or a `perf archive` with --symbols, or a server with --debuginfod; --fetch-symbols uses the servers in DEBUGINFOD_URLS"
        }
    };
    match lack {
        MissingSymbols::NotFound => format!("no symbol file was found; {remedy}"),
        MissingSymbols::NoIdentity if is_windows => "the trace does not say which build ran; merge it with `wpr -merge` on the machine that recorded it".to_owned(),
        MissingSymbols::NoIdentity => "the trace does not say which build ran; name the folder of the very same files with --symbols".to_owned(),
        MissingSymbols::Server(server, what) => format!("{server} failed: {what}"),
        MissingSymbols::OtherBuild(path) => format!("{} is of another build than the one recorded; {remedy}", path.display()),
        MissingSymbols::Unreadable(path, why) => format!("{} cannot be used: {why}", path.display()),
        MissingSymbols::NoBinary(path) => format!("{} needs its binary too; name that folder with --symbols", path.display()),
        MissingSymbols::Stripped => "the binary has no debug information; name its debug file's folder with --symbols, or a server with --debuginfod; --fetch-symbols uses the servers in DEBUGINFOD_URLS".to_owned(),
    }
}

/// One sentence for each reason, heaviest first. With `total_weight`, each module's share of it is given.
pub fn sentences(unnamed: &[UnnamedModule], total_weight: Option<u64>) -> Vec<String> {
    let mut groups: Vec<(&str, Vec<String>)> = Vec::new();
    for module in unnamed {
        let share = total_weight
            .map(|total_weight| {
                format!(" ({})", units::percent(module.weight.min(total_weight), total_weight))
            })
            .unwrap_or_default();
        let label = format!("{}{share}", module.name);
        match groups.iter_mut().find(|(reason, _)| *reason == module.reason) {
            Some((_, labels)) => labels.push(label),
            None => groups.push((&module.reason, vec![label])),
        }
    }
    let sentence = |(reason, labels): (&str, Vec<String>)| {
        printable(&format!(
            "Frames in {} have no names: {reason}.",
            explain::listed(labels.into_iter(), MAX_MODULES_PER_SENTENCE, ", ", " and ")
        ))
    };
    groups.into_iter().map(sentence).collect()
}

fn switch_stack_count(code: &Code) -> usize {
    [StackRole::Stop, StackRole::Stopped, StackRole::Waited, StackRole::BriefWait]
        .into_iter()
        .map(|role| code.stacks.count(role))
        .sum()
}

/// What the user should know before trusting stacks that are weighed by `of`.
pub fn notes(code: &Code, of: Weighing) -> Vec<String> {
    let stacks = &code.stacks;
    let event = &stacks.sampling.event;
    let uses_samples = stacks.has(StackRole::Sample)
        && !matches!(of, Weighing::OffCpu | Weighing::Wakers | Weighing::Goroutines);
    let unit_note = match stacks.sampling.unit {
        Unit::EstimatedNanos if uses_samples => {
            Some(format!("Samples count {event}. Their times are estimated from how often they come."))
        }
        Unit::Events if uses_samples => {
            Some(format!("Samples count {event}, so the figures are events and not time."))
        }
        _ => None,
    };
    unit_note.iter().chain(&stacks.notes).map(|note| printable(note)).collect()
}

/// Labelled lines for `info`: the numbers of stacks, and the missing symbols.
pub fn facts(code: &Code) -> Vec<(&'static str, String)> {
    let stacks = &code.stacks;
    let samples = stacks.count(StackRole::Sample) as u64;
    let at_switches = switch_stack_count(code) as u64;
    let at_wake_ups = stacks.count(StackRole::Wake) as u64;
    let idle = stacks
        .series(StackRole::Sample, Tid::IDLE)
        .map(|idle| format!(" ({} idle)", units::count(idle.len() as u64)));
    let counts = [
        format!("{}{}", units::counted(samples, "CPU sample"), idle.unwrap_or_default()),
        format!("{} at switches", units::count(at_switches)),
        format!("{} at wake-ups", units::count(at_wake_ups)),
    ];
    let mut facts = vec![("stacks", counts.join(", "))];
    for sentence in sentences(&unnamed_in_whole_trace(code), Some(samples + at_switches + at_wake_ups)) {
        facts.push(("symbols", sentence));
    }
    facts.extend(notes(code, Weighing::Cpu).into_iter().map(|note| ("note", note)));
    facts
}

pub fn json(code: &Code) -> Value {
    let stacks = &code.stacks;
    let module = |module: &UnnamedModule| json!({"module": module.name, "stacks": module.weight, "reason": module.reason});
    json!({
        "samples": stacks.count(StackRole::Sample),
        "idle_samples": stacks.series(StackRole::Sample, Tid::IDLE).map_or(0, |idle| idle.len()),
        "at_switches": switch_stack_count(code),
        "at_wake_ups": stacks.count(StackRole::Wake),
        "lacking_symbols": unnamed_in_whole_trace(code).iter().map(module).collect::<Value>(),
        "notes": notes(code, Weighing::Cpu),
    })
}

/// The `--symbols` and `--kallsyms` flags that name the same files again, for a shell command. Each starts with a
/// space.
pub fn flags(sources: &runlane_symbols::SymbolSources) -> String {
    let folders = sources.folders.iter().map(|folder| ("symbols", folder));
    let paths = folders.chain(sources.kallsyms.iter().map(|file| ("kallsyms", file)));
    paths.map(|(flag, path)| format!(" --{flag}={}", super::text::shell_word(path))).collect()
}
