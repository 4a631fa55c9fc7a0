//! What the functions of languages' runtimes say about a stack: that it collects garbage, imports a module, and so on.

use runlane_trace::stacks::{COLLECTING_FRAME, Language, StackId};

use super::vocabulary::matches_any;
use super::{Code, FunctionId, Layer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    CollectsGarbage,
    Imports,
    /// What it calls holds up an event loop.
    RunsEventLoop,
    /// The function is the main loop of one of a runtime's own threads, such as a compiler thread.
    ServesRuntime,
    /// It only passes a call on, and so says nothing of what was called.
    Dispatches,
    // The rest are Go's.
    MainGoroutine,
    TakesMutex,
    Sleeps,
    AwaitsClient,
    UsesNetwork,
}

/// Patterns as in `vocabulary`, for native functions.
const NATIVE_MEANINGS: [(Meaning, &str); 9] = [
    (
        Meaning::CollectsGarbage,
        "v8::internal::Heap::CollectGarbage* v8::internal::Heap::PerformGarbageCollection* \
        v8::internal::IncrementalMarking::* runtime.gcBgMarkWorker runtime.gcAssistAlloc* runtime.gcDrain* \
        runtime.bgsweep runtime.gcStart runtime.gcMarkDone WKS::gc_heap::garbage_collect* SVR::gc_heap::garbage_collect*",
    ),
    (Meaning::RunsEventLoop, "uv_run"),
    (
        Meaning::ServesRuntime,
        "CompileBroker::compiler_thread_loop* VMThread::run* GangWorker::* WorkerThread::run* ConcurrentGCThread::run* \
        WatcherThread::run* node::WorkerThreadsTaskRunner::DelayedTaskScheduler::* runtime.sysmon",
    ),
    (
        Meaning::Dispatches,
        "Builtins_CEntry* Builtins_Call* Builtins_Interpreter* v8::internal::Builtin_HandleApiCall* \
        v8::internal::FunctionCallbackArguments::*",
    ),
    (Meaning::MainGoroutine, "runtime.main"),
    (Meaning::TakesMutex, "sync.(*Mutex).* sync.(*RWMutex).* internal/sync.(*Mutex).*"),
    (Meaning::Sleeps, "time.Sleep"),
    (Meaning::AwaitsClient, "internal/poll.(*FD).Accept"),
    (
        Meaning::UsesNetwork,
        "net.(*netFD).* net.(*Resolver).* net/http.(*persistConn).roundTrip net/http.(*Transport).getConn \
        net/http.(*http2ClientConn).roundTrip net/http.(*http2ClientConn).RoundTrip",
    ),
];
/// These are in a namespace with no name, which patterns cannot spell.
const NODES_OWN_THREADS: [&str; 2] = ["::PlatformWorkerThread", "::StartIoThreadMain"];

/// The first elements of the import paths of Go's standard library.
const GO_PACKAGES: &str = "archive bufio bytes cmp compress container context crypto database debug embed encoding errors \
    expvar flag fmt go hash html image index internal io iter log maps math mime net os path plugin reflect regexp runtime \
    slices sort strconv strings sync syscall testing text time unicode unique vendor weak type type:";
const GO_LIBRARY_FOLDERS: [&str; 3] = ["/pkg/mod/", "/vendor/", "/usr/share/gocode/"];

/// Whether a function whose source is `file` is of Go's standard library, or of a dependency.
pub fn is_go_library(function: &str, file: &str) -> bool {
    let first_element = function.split(['/', '.']).next().unwrap_or_default();
    // The runtime's assembly has functions of no package.
    let is_runtimes =
        file.ends_with(".s") && (file.contains("/src/runtime/") || file.starts_with("runtime/"));
    // With -trimpath, a dependency's files start with its module and version.
    let is_in_a_dependency =
        file.contains("@v") || GO_LIBRARY_FOLDERS.iter().any(|folder| file.contains(folder));
    let is_standard = GO_PACKAGES.split(' ').any(|package| package == first_element);
    is_runtimes || file.ends_with(".go") && (is_standard || is_in_a_dependency)
}

impl Meaning {
    /// For a function of a library. `source` has the language and the module of one that a runtime described.
    pub fn of(function: &str, source: Option<(Language, &str)>) -> Option<Meaning> {
        match source {
            Some(_) if function == COLLECTING_FRAME => Some(Meaning::CollectsGarbage),
            Some((Language::Python, "importlib._bootstrap")) => Some(Meaning::Imports),
            Some((Language::Python, "asyncio.events")) if function.ends_with("_run") => {
                Some(Meaning::RunsEventLoop)
            }
            Some(_) => None,
            None if NODES_OWN_THREADS.iter().any(|name| function.contains(name)) => {
                Some(Meaning::ServesRuntime)
            }
            None => NATIVE_MEANINGS
                .iter()
                .find(|(_, names)| matches_any(function, names))
                .map(|&(meaning, _)| meaning),
        }
    }
}

impl Code {
    pub fn means(&self, stack: StackId, meaning: Meaning) -> bool {
        self.functions_of(stack).any(|function| self.functions[function].meaning == Some(meaning))
    }

    /// The functions of a stack, innermost first, each with whose code it is there. Native code that Python, Java or
    /// JavaScript called is a library's, whatever its file.
    pub fn layers_of(&self, stack: StackId) -> impl Iterator<Item = (FunctionId, Layer)> {
        // All of a Go program is native, and its runtime gives only a goroutine's reason for waiting.
        let is_source = |function: FunctionId| {
            self.functions[function].is_from_runtime
                && self.functions[function].language != Some(Language::Go)
        };
        let has_source = self.functions.has_runtime_frames && self.functions_of(stack).any(is_source);
        self.functions_of(stack).map(move |function| match self.functions[function].layer {
            Layer::Program if has_source && !is_source(function) => (function, Layer::Runtime),
            layer => (function, layer),
        })
    }

    /// The language of the innermost function that has one.
    pub fn language(&self, stack: StackId) -> Option<Language> {
        self.functions_of(stack).find_map(|function| self.functions[function].language)
    }

    /// Whether the stack is in a callback of an event loop, and not in the loop's own wait.
    pub fn holds_up_event_loop(&self, stack: StackId) -> bool {
        let mut within = self.functions_of(stack).map(|function| &self.functions[function]);
        within.any(|function| function.is_from_runtime && function.meaning.is_none())
            && within.any(|function| function.meaning == Some(Meaning::RunsEventLoop))
    }

    /// Whether the stack is importing a module, and not running a function of the user's that an import called.
    pub fn is_importing(&self, stack: StackId) -> bool {
        let own = self.layers_of(stack).find(|&(_, layer)| layer == Layer::Program);
        let within_own =
            || self.functions_of(stack).take_while(|&function| Some(function) != own.map(|(own, _)| own));
        within_own().any(|function| self.functions[function].meaning == Some(Meaning::Imports))
    }

    /// For a stack that is importing: the module that the user's code asked for, once that has begun to run.
    pub fn imported_module(&self, stack: StackId) -> Option<u32> {
        let libraries = self.layers_of(stack).take_while(|&(_, layer)| layer != Layer::Program);
        let mut functions: Vec<_> = libraries.map(|(function, _)| &self.functions[function]).collect();
        // A body outside the import is the program's own, as under `python -m`.
        functions
            .truncate(functions.iter().rposition(|function| function.meaning == Some(Meaning::Imports))?);
        let mut bodies = functions.into_iter().filter(|function| &*function.name == "<module>");
        bodies.next_back()?.module
    }
}
