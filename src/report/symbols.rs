//! Which modules lack symbols, why, and how to get them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use runlane_analysis::code::{Code, Weighing};
use runlane_symbols::Lack;
use runlane_trace::stacks::{Module, ModuleId, ModuleKind, Role, StackId, Unit, base_name};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::text::printable;
use super::{explain, units};

const NAMED_IN_A_SENTENCE: usize = 4;

/// Modules of one name that have frames without names.
pub struct Unnamed {
    pub name: String,
    /// Of the stacks that have such a frame.
    pub weight: u64,
    pub reason: String,
}

/// Heaviest first.
pub fn unnamed(code: &Code, stacks: impl Iterator<Item = (StackId, u64)>) -> Vec<Unnamed> {
    let table = &code.stacks.table;
    let (mut weights, mut own): (FxHashMap<ModuleId, u64>, Vec<ModuleId>) = Default::default();
    for (stack, weight) in stacks {
        own.extend(
            table
                .frames_of(stack)
                .filter(|&frame| code.names.of(frame).is_none())
                .filter_map(|frame| table.frame(frame).module),
        );
        own.sort_unstable();
        own.dedup();
        own.drain(..).for_each(|module| *weights.entry(module).or_default() += weight.min(1 << 40));
    }
    let mut by_name: BTreeMap<(&str, String), u64> = BTreeMap::new();
    for (module, weight) in weights {
        if let Some(lack) = code.names.lacks.get(&module) {
            *by_name.entry((table.module(module).name(), reason(table.module(module), lack))).or_default() +=
                weight;
        }
    }
    let mut all: Vec<Unnamed> = by_name
        .into_iter()
        .map(|((name, reason), weight)| Unnamed { name: name.to_owned(), weight, reason })
        .collect();
    all.sort_by_key(|module| Reverse(module.weight));
    all
}

/// Each weighs the number of its stacks.
pub fn unnamed_in_all(code: &Code) -> Vec<Unnamed> {
    let mut counts = vec![0; code.stacks.table.stack_count()];
    let series = Role::ALL.into_iter().flat_map(|role| code.stacks.all(role));
    series.flat_map(|(_, series)| series.iter()).for_each(|occurrence| counts[occurrence.stack.at()] += 1);
    unnamed(code, (0..).map(StackId).zip(counts).filter(|&(_, count)| count > 0))
}

fn reason(module: &Module, lack: &Lack) -> String {
    let is_windows = matches!(module.kind, ModuleKind::Pe | ModuleKind::Driver);
    let is_linux_kernel = module.kind.is_kernel() && !is_windows;
    let remedy = match module.kind {
        _ if is_linux_kernel => {
            "give a copy of the recorded machine's /proc/kallsyms, made by root, with --kallsyms"
        }
        _ if is_windows => {
            "name a folder of PDB files with --symbols, or a server with --symbol-server; --fetch-symbols asks those in _NT_SYMBOL_PATH"
        }
        ModuleKind::Jit => "have the runtime write /tmp/perf-PID.map, and name its folder with --symbols",
        _ => {
            "name the binaries' folder or a `perf archive` with --symbols, or a server with --debuginfod; --fetch-symbols asks those in DEBUGINFOD_URLS"
        }
    };
    match lack {
        Lack::NotFound => format!("no symbol file was found; {remedy}"),
        Lack::NoIdentity if is_windows => "the trace does not say which build ran; merge it with `wpr -merge` on the machine that recorded it".to_owned(),
        Lack::NoIdentity => "the trace does not say which build ran; name the folder of the very same files with --symbols".to_owned(),
        Lack::Server(server, what) => format!("{server} failed: {what}"),
        Lack::OtherBuild(path) => format!("{} is of another build than the one recorded; {remedy}", path.display()),
        Lack::Unreadable(path, why) => format!("{} cannot be used: {why}", path.display()),
        Lack::NoBinary(path) => format!("{} needs its binary too; name that folder with --symbols", path.display()),
        Lack::Stripped(path) => format!(
            "{} has no debug information; name its debug file's folder with --symbols, or a server with --debuginfod; --fetch-symbols asks those in DEBUGINFOD_URLS",
            base_name(&path.to_string_lossy())
        ),
    }
}

/// One for each reason, heaviest first. With `whole`, each module's share of it is given.
pub fn sentences(unnamed: &[Unnamed], whole: Option<u64>) -> Vec<String> {
    let mut groups: Vec<(&str, Vec<String>)> = Vec::new();
    for module in unnamed {
        let share = whole
            .map(|whole| format!(" ({})", units::percent(module.weight.min(whole), whole)))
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
            explain::listed(labels.into_iter(), NAMED_IN_A_SENTENCE, ", ", " and ")
        ))
    };
    groups.into_iter().map(sentence).collect()
}

fn switch_stacks(code: &Code) -> usize {
    [Role::Stop, Role::Stopped, Role::Waited].into_iter().map(|role| code.stacks.count(role)).sum()
}

/// What the user should know before trusting the stacks.
pub fn notes(code: &Code, of: Weighing) -> Vec<String> {
    let stacks = &code.stacks;
    let event = &code.stacks.sampling.event;
    let unit = match stacks.sampling.unit {
        _ if !stacks.has(Role::Sample) || matches!(of, Weighing::OffCpu | Weighing::Wakers) => None,
        Unit::Nanos => None,
        Unit::EstimatedNanos => {
            Some(format!("Samples count {event}. Their times are estimated from how often they come."))
        }
        Unit::Events => Some(format!("Samples count {event}, so they weigh events and not time.")),
    };
    unit.iter().chain(&stacks.notes).map(|note| printable(note)).collect()
}

/// For `info`: labels with their values.
pub fn facts(code: &Code) -> Vec<(&'static str, String)> {
    let stacks = &code.stacks;
    let counts =
        [stacks.count(Role::Sample), switch_stacks(code), stacks.count(Role::Wake)].map(|count| count as u64);
    let idle = stacks
        .series(Role::Sample, runlane_trace::event::Tid::IDLE)
        .map(|idle| format!(" ({} idle)", units::count(idle.len() as u64)));
    let held = [
        format!("{}{}", units::counted(counts[0], "CPU sample"), idle.unwrap_or_default()),
        format!("{} at switches", units::count(counts[1])),
        format!("{} at wake-ups", units::count(counts[2])),
    ];
    let mut facts = vec![("stacks", held.join(", "))];
    facts.extend(
        sentences(&unnamed_in_all(code), Some(counts.iter().sum()))
            .into_iter()
            .map(|sentence| ("symbols", sentence)),
    );
    facts.extend(notes(code, Weighing::Cpu).into_iter().map(|note| ("note", note)));
    facts
}

pub fn json(code: &Code) -> Value {
    let stacks = &code.stacks;
    let module =
        |module: &Unnamed| json!({"module": module.name, "stacks": module.weight, "reason": module.reason});
    json!({
        "samples": stacks.count(Role::Sample),
        "idle_samples": stacks.series(Role::Sample, runlane_trace::event::Tid::IDLE).map_or(0, |idle| idle.len()),
        "at_switches": switch_stacks(code),
        "at_wake_ups": stacks.count(Role::Wake),
        "lacking_symbols": unnamed_in_all(code).iter().map(module).collect::<Value>(),
        "notes": notes(code, Weighing::Cpu),
    })
}

/// Those that name these files again, each after a space.
pub fn flags(sources: &runlane_symbols::Sources) -> String {
    let folders = sources.folders.iter().map(|folder| ("symbols", folder));
    let paths = folders.chain(sources.kallsyms.iter().map(|file| ("kallsyms", file)));
    paths.map(|(flag, path)| format!(" --{flag}={}", super::text::shell_word(path))).collect()
}
