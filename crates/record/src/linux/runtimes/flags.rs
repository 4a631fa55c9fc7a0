//! Has Node and .NET write a map of their generated code, by the command's environment, and removes the files that this
//! causes. The other runtimes need no flags.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use runlane_symbols::ProgramFile;
use runlane_trace::base::bytes::text;
use rustc_hash::FxHashSet;

use super::host::{Host, file_name};

const NODE_VARIABLE: &str = "NODE_OPTIONS";
/// Without the second flag, all interpreted functions are one trampoline.
const NODE_FLAGS: &str = "--perf-basic-prof-only-functions --interpreted-frames-native-stack";
/// With any flag that starts like this, the user wants V8's files.
const V8_FILE_FLAGS: [&str; 4] = ["--perf", "--prof", "--log", "--trace-ic"];
const DOTNET_VARIABLE: &str = "DOTNET_PerfMapEnabled";
const OLD_DOTNET_VARIABLE: &str = "COMPlus_PerfMapEnabled";
/// Asks for the map alone, without a dump of all the code.
const DOTNET_VALUE: &str = "3";

#[derive(Default)]
struct Flag {
    is_given: bool,
    /// Whether a recorded process took it.
    is_used: AtomicBool,
}

/// The flags that the command was given.
#[derive(Default)]
pub struct RuntimeFlags {
    given_at: Option<SystemTime>,
    node: Flag,
    dotnet: Flag,
}

fn wants_v8_files(arguments: &str) -> bool {
    let is_file_flag = |word: &str| V8_FILE_FLAGS.iter().any(|flag| word.starts_with(flag));
    arguments.replacen(NODE_FLAGS, "", 1).split_whitespace().any(is_file_flag)
}

/// The programs called `node` that the command is likely to run. Scripts and shims are left out, since running one may
/// do anything, such as download a release.
fn likely_nodes(command: &Command) -> FxHashSet<PathBuf> {
    let folders: Vec<PathBuf> =
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let words: Vec<String> = words.map(|word| word.to_string_lossy().into_owned()).collect();
    // A shell's argument may name one among its other words.
    let names = words.iter().flat_map(|word| word.split_whitespace()).chain(["node", "nodejs"]);
    let is_node = |path: &Path| matches!(file_name(path).as_str(), "node" | "nodejs");
    let found = names.filter(|name| is_node(Path::new(name))).filter_map(|name| {
        if name.contains('/') {
            return Path::new(name).canonicalize().ok();
        }
        folders.iter().find_map(|folder| folder.join(name).canonicalize().ok())
    });
    found.filter(|path| is_node(path) && ProgramFile::open(path, 0).is_some()).collect()
}

/// Node reads its flags before it prints its version, and exits with 9 on one that it does not allow.
fn refuses_flags(node: &Path) -> bool {
    let mut probe = Command::new(node);
    probe.arg("--version").env(NODE_VARIABLE, NODE_FLAGS);
    let status = probe.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
    status.is_ok_and(|status| !status.success())
}

impl RuntimeFlags {
    /// Adds the flags to the command's environment. The user's own values are kept.
    pub fn give(command: &mut Command) -> RuntimeFlags {
        let mut flags = RuntimeFlags { given_at: Some(SystemTime::now()), ..RuntimeFlags::default() };
        let own_options = std::env::var_os(NODE_VARIABLE).unwrap_or_default();
        flags.node.is_given = !own_options.to_string_lossy().contains("--perf")
            && !likely_nodes(command).iter().any(|node| refuses_flags(node));
        if flags.node.is_given {
            // Of two flags that contradict each other the later wins, so the user's come last.
            let mut options = OsString::from(NODE_FLAGS);
            if !own_options.is_empty() {
                options.push(" ");
                options.push(own_options);
            }
            command.env(NODE_VARIABLE, options);
        }
        flags.dotnet.is_given =
            [DOTNET_VARIABLE, OLD_DOTNET_VARIABLE].iter().all(|name| std::env::var_os(name).is_none());
        if flags.dotnet.is_given {
            command.env(DOTNET_VARIABLE, DOTNET_VALUE);
        }
        flags
    }

    /// Whether the files of this Node process are there only because of our flags.
    pub(super) fn caused_node_files(&self, host: &Host) -> bool {
        let options = host.variable(NODE_VARIABLE).unwrap_or_default();
        let has_ours = self.node.is_given && options.contains(NODE_FLAGS);
        self.node.is_used.fetch_or(has_ours, Relaxed);
        has_ours && !wants_v8_files(&options) && !wants_v8_files(&host.arguments().join(" "))
    }

    pub(super) fn caused_dotnet_files(&self, host: &Host) -> bool {
        let has_ours =
            self.dotnet.is_given && host.variable(DOTNET_VARIABLE).as_deref() == Some(DOTNET_VALUE);
        self.dotnet.is_used.fetch_or(has_ours, Relaxed);
        has_ours
    }

    /// The settings that some recorded process took, as they would be written in a shell.
    pub fn used(&self) -> Vec<String> {
        let mut settings = Vec::new();
        if self.node.is_used.load(Relaxed) {
            settings.push(format!("{NODE_VARIABLE}='{NODE_FLAGS}'"));
        }
        if self.dotnet.is_used.load(Relaxed) {
            settings.push(format!("{DOTNET_VARIABLE}={DOTNET_VALUE}"));
        }
        settings
    }
}

/// The pid in the name of a V8 log, `isolate-0x5a10-412-v8.log`.
pub(super) fn pid_of_v8_log(name: &str) -> Option<u32> {
    name.strip_prefix("isolate-0x")?.strip_suffix("-v8.log")?.split_once('-')?.1.parse().ok()
}

/// A runtime's files are removed as soon as it is attached to. This finds those of Node processes that ended sooner.
#[derive(Default)]
pub struct Leftovers {
    pids: FxHashSet<u32>,
}

impl Leftovers {
    pub fn note_command_line(&mut self, pid: u32, line: &[u8]) {
        let line = text(line);
        let program = file_name(Path::new(line.split(' ').next().unwrap_or_default()));
        if program.starts_with("node") && !wants_v8_files(&line) {
            self.pids.insert(pid);
        }
    }

    /// Removes those of the processes' files that were written after the flags were given.
    pub fn remove(&self, flags: &RuntimeFlags) {
        let own_options = std::env::var(NODE_VARIABLE).unwrap_or_default();
        if !flags.node.is_given || self.pids.is_empty() || wants_v8_files(&own_options) {
            return;
        }
        let maps = self.pids.iter().map(|pid| PathBuf::from(format!("/tmp/perf-{pid}.map")));
        let here = std::fs::read_dir(".").into_iter().flatten().flatten().map(|entry| entry.path());
        let logs =
            here.filter(|path| pid_of_v8_log(&file_name(path)).is_some_and(|pid| self.pids.contains(&pid)));
        let uid = rustix::process::geteuid().as_raw();
        let is_new_and_ours = |path: &PathBuf| {
            let metadata = path.symlink_metadata();
            metadata.is_ok_and(|own| own.uid() == uid && own.modified().ok() >= flags.given_at)
        };
        for path in maps.chain(logs).filter(is_new_and_ours) {
            flags.node.is_used.store(true, Relaxed);
            let _ = std::fs::remove_file(path);
        }
    }
}
