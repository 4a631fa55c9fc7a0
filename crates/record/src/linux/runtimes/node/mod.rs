//! Node: JavaScript functions, interpreted and compiled, from the map that V8 writes. `optimized` adds those that were
//! inlined.

pub mod optimized;

use std::ops::Range;
use std::path::Path;

use runlane_trace::stacks::{Language, SourceOrigin};
use rustc_hash::FxHashMap;

use self::optimized::{OptimizedCode, V8Heap};
use super::flags::pid_of_v8_log;
use super::frames::SourceFrame;
use super::host::{self, Host};
use super::perf_map::{CodeNames, GeneratedCode, PerfMap};
use super::{Attempt, Look, NativeStack, Runtime};
use crate::linux::own_events;
use crate::linux::records::Task;

const PACKAGES: &str = "/node_modules/";
/// How the releases of V8 start the name of a function's code.
const FUNCTION_KINDS: [&str; 6] = ["JS", "LazyCompile", "Function", "InterpretedFunction", "Script", "Eval"];
/// A new worker opens its log within this time of its thread's start.
const LOG_OPENING_NANOS: u64 = 200_000_000;
const MAX_OPTIMIZED: usize = 2000;

struct Node {
    pid: u32,
    map: PerfMap,
    /// Node's own code.
    code: Range<u64>,
    /// The function that runs the event loop. Its frame shows that the code within it holds up the loop.
    event_loop: Range<u64>,
    /// Our flags have some releases open a log in the working folder, one for each worker.
    removes_logs: bool,
    thread_count: usize,
    looks_for_logs_until: u64,
    /// The name to give the main thread, until that is done. Node 24 calls it `MainThread` in every program.
    main_name: Option<String>,
}

pub fn attach(host: &Host) -> Attempt {
    let Some(node) = host.library_or_program("libnode.so", "node").and_then(|path| host.open(path)) else {
        return Attempt::Absent;
    };
    let [event_loop, start] = node.file.exports(["uv_run", "_ZN4node5StartEiPPc"]);
    if start.is_none() {
        return Attempt::Absent;
    }
    let in_libuv = || host.open(host.library("libuv.so")?)?.file.exports(["uv_run"])[0].clone();
    let memory = host.memory();
    let constants = node.file.exports(optimized::EXPORTS).map(|symbol| memory.number(symbol?.start, 4));
    let names = Box::new(JsNames::new(V8Heap::new(memory, constants), main_package(host)));
    let are_files_ours = host.runtimes.flags.caused_node_files(host);
    let Some(map) = PerfMap::of(host, names, || are_files_ours) else {
        return Attempt::Failed(
            "Node wrote no map of its code, so JavaScript has no names. Start it under `runlane record`, or with --perf-basic-prof-only-functions --interpreted-frames-native-stack.".to_owned(),
        );
    };
    Attempt::Attached(Box::new(Node {
        pid: host.pid,
        map,
        code: node.code,
        event_loop: event_loop.or_else(in_libuv).unwrap_or_default(),
        removes_logs: are_files_ours,
        thread_count: 0,
        looks_for_logs_until: 0,
        main_name: (host.name() == "MainThread").then(|| "node".to_owned()),
    }))
}

/// The name of the package that `path` is in, if it is in one: `lodash` or `@babel/core`.
fn package_of(path: &str) -> Option<&str> {
    let (_, rest) = path.rsplit_once(PACKAGES)?;
    let slashes_in_name = usize::from(rest.starts_with('@'));
    rest.match_indices('/').nth(slashes_in_name).map(|(end, _)| &rest[..end])
}

/// If the program is itself an installed package, as a compiler is, then that package is the user's code.
fn main_package(host: &Host) -> Option<String> {
    let script = host.arguments().into_iter().skip(1).find(|word| !word.starts_with('-'))?;
    let real = host.working_folder().join(script).canonicalize().ok()?;
    Some(package_of(&real.to_string_lossy())?.to_owned())
}

/// Parses `JS:*search /app/index.js:12:5`. The sign before the name is the compiler's tier.
fn parse_name(name: &str, own_package: Option<&str>) -> Option<SourceFrame> {
    let (kind, rest) = name.split_once(':')?;
    if kind.starts_with("RegExp") {
        // The pattern itself may be a secret.
        return Some(SourceFrame::of_runtime(Language::JavaScript, "(regular expression)"));
    }
    if !FUNCTION_KINDS.contains(&kind) {
        return None;
    }
    let rest = rest.trim_start_matches(['~', '^', '+', '*', '\'']);
    // Both the function and the path may have spaces.
    let path_start = [" /", " file://", " node:"].iter().filter_map(|start| rest.find(start)).min();
    let (function, place) = rest.split_at(path_start.or(rest.rfind(' ')).unwrap_or(rest.len()));
    let mut file = place.trim_start();
    let mut line = 0;
    // The column is missing in old releases, so the line is the first of up to two numbers.
    for _ in 0..2 {
        if let Some((before, number)) = file.rsplit_once(':')
            && let Ok(number) = number.parse()
        {
            file = before;
            line = number;
        }
    }
    Some(source_frame(function, file, line, own_package))
}

fn source_frame(function: &str, script: &str, line: u32, own_package: Option<&str>) -> SourceFrame {
    let file = script.trim_start_matches("file://");
    let package = package_of(file);
    // Old releases give their own files as bare relative paths.
    let is_built_in = file.starts_with("node:") || !file.starts_with('/') && file.ends_with(".js");
    let is_library = is_built_in || package.is_some() && package != own_package;
    let module = match package {
        Some(package) if is_library => package.to_owned(),
        _ if is_built_in => file.to_owned(),
        _ => host::file_name(Path::new(file)),
    };
    SourceFrame {
        origin: SourceOrigin { language: Language::JavaScript, is_library },
        module,
        function: if function.is_empty() { "(anonymous)" } else { function }.to_owned(),
        file: file.to_owned(),
        line,
    }
}

pub struct JsNames {
    /// `None` for a release that does not describe its heap.
    heap: Option<V8Heap>,
    own_package: Option<String>,
    /// By the code's serial number.
    optimized: FxHashMap<u64, Option<OptimizedCode>>,
}

impl JsNames {
    pub fn new(heap: Option<V8Heap>, own_package: Option<String>) -> JsNames {
        JsNames { heap, own_package, optimized: FxHashMap::default() }
    }
}

impl CodeNames for JsNames {
    fn frames(&mut self, code: &GeneratedCode, instruction: u64) -> Vec<SourceFrame> {
        let own_package = self.own_package.as_deref();
        let Some(mut outer) = parse_name(&code.name, own_package) else { return Vec::new() };
        let is_optimized = code.name.split_once(':').is_some_and(|(_, rest)| rest.starts_with(['*', '+']));
        let Some(heap) = self.heap.as_ref().filter(|_| is_optimized) else { return vec![outer] };
        if self.optimized.len() == MAX_OPTIMIZED {
            self.optimized.clear();
        }
        let Range { start, end } = code.addresses;
        let optimized =
            self.optimized.entry(code.serial).or_insert_with(|| heap.optimized_code(start, end - start));
        let functions =
            optimized.as_ref().map(|own| own.functions_at(instruction - start)).unwrap_or_default();
        let mut frames: Vec<SourceFrame> = functions
            .iter()
            .map(|&(function, line)| source_frame(&function.name, &function.script, line, own_package))
            .collect();
        // The heap is read a little after the stack, and by then other code may have taken this one's place.
        match frames.pop().filter(|read| read.function == outer.function) {
            Some(read) if read.line > 0 => outer.line = read.line,
            Some(_) => {}
            None => frames.clear(),
        }
        frames.push(outer);
        frames
    }
}

impl Runtime for Node {
    fn look(&mut self, look: &mut Look) {
        if let Some(name) = self.main_name.take() {
            look.out.extend(own_events::thread_name(Task { pid: self.pid, tid: self.pid }, look.time, &name));
        }
        if look.has_moved {
            self.map.read_new_lines();
        }
        if look.threads.len() > std::mem::replace(&mut self.thread_count, look.threads.len()) {
            self.looks_for_logs_until = look.time + LOG_OPENING_NANOS;
        }
        if self.removes_logs && look.time < self.looks_for_logs_until {
            for (_, path) in host::open_files(self.pid) {
                if pid_of_v8_log(&host::file_name(&path)) == Some(self.pid) {
                    let _ = std::fs::remove_file(host::from_outside(self.pid, &path));
                }
            }
        }
    }

    fn add_frames(&mut self, stack: &mut NativeStack) {
        self.map
            .add_frames(stack, |address| self.event_loop.contains(&address) || !self.code.contains(&address));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_each_release_are_parsed() {
        let parts = |name: &str| {
            let frame = parse_name(name, Some("tool"))?;
            let owner = if frame.origin.is_library { "library" } else { "own" };
            Some(format!("{}|{}|{}|{}|{owner}", frame.function, frame.file, frame.line, frame.module))
        };
        for (name, expected) in [
            ("JS:*get size /my app/a.js:12:5", "get size|/my app/a.js|12|a.js|own"),
            ("JS:~ file:///app/a.mjs:1:1", "(anonymous)|/app/a.mjs|1|a.mjs|own"),
            ("JS:^get node:fs:132:8", "get|node:fs|132|node:fs|library"),
            ("LazyCompile:~cleanup _stream.js:689", "cleanup|_stream.js|689|_stream.js|library"),
            ("JS:+'f /node_modules/@x/y/i.js:2:1", "f|/node_modules/@x/y/i.js|2|@x/y|library"),
            ("JS:*run /node_modules/tool/i.js:2:1", "run|/node_modules/tool/i.js|2|i.js|own"),
        ] {
            assert_eq!(parts(name).as_deref(), Some(expected));
        }
        assert_eq!(parts("Builtin:ArrayPush"), None);
    }
}
