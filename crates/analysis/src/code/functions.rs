//! The distinct functions that frames stand for. With inlining, one frame stands for several. A frame with no name is a
//! function of its own, such as `libc.so.6+0x85f16`.

use std::ops::Index;
use std::sync::Arc;

use runlane_symbols::Names;
use runlane_trace::stacks::{FrameId, Language, SourceOrigin, StackTable};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::mechanisms::KernelRole;
use super::runtimes::{Meaning, is_go_library};
use super::vocabulary::{Layer, WaitKind, is_library_source};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FunctionId(pub u32);

impl FunctionId {
    /// The id as an index into [`Functions::list`].
    pub fn at(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug)]
pub struct Function {
    /// The name as the trace or a symbol file has it, so it may hold any characters.
    pub name: Arc<str>,
    /// False if `name` was made up from a module and an offset.
    pub is_named: bool,
    /// An index into [`Functions::modules`].
    pub module: Option<u32>,
    pub layer: Layer,
    /// What a thread that blocks in this function is waiting for, if the name tells.
    pub kind: Option<WaitKind>,
    pub meaning: Option<Meaning>,
    pub(crate) kernel_role: KernelRole,
    pub language: Option<Language>,
    /// A runtime described it, as Python's does. It is no native code.
    pub is_from_runtime: bool,
}

impl Function {
    fn of_runtime(
        name: &Arc<str>,
        SourceOrigin { language, is_library }: SourceOrigin,
        module: &str,
    ) -> Function {
        Function {
            name: Arc::clone(name),
            is_named: true,
            module: None,
            layer: if is_library { Layer::Runtime } else { Layer::Program },
            kind: None,
            meaning: if is_library { Meaning::of(name, Some((language, module))) } else { None },
            kernel_role: KernelRole::default(),
            language: Some(language),
            is_from_runtime: true,
        }
    }

    fn native(
        name: &Arc<str>,
        is_named: bool,
        file: Option<&str>,
        module: Option<&str>,
        is_in_kernel: bool,
    ) -> Function {
        // A made-up name must not be matched against well-known ones.
        let real_name = if is_named { name } else { "" };
        let mut layer = Layer::of(real_name, module, is_in_kernel);
        // A library's templates and inline functions are compiled into the program's own module, as all of Go's are.
        if layer == Layer::Program
            && file.is_some_and(|file| is_library_source(file) || is_go_library(name, file))
        {
            layer = Layer::Runtime;
        }
        Function {
            name: Arc::clone(name),
            is_named,
            module: None,
            layer,
            kind: WaitKind::of_function(real_name, layer),
            meaning: if layer == Layer::Runtime { Meaning::of(real_name, None) } else { None },
            kernel_role: if layer == Layer::Kernel {
                KernelRole::of(real_name)
            } else {
                KernelRole::default()
            },
            language: file.is_some_and(|file| file.ends_with(".go")).then_some(Language::Go),
            is_from_runtime: false,
        }
    }
}

#[derive(Default)]
pub struct Functions {
    pub list: Vec<Function>,
    /// The modules' base names. Builds of one library, and Windows' spellings of its name, are one module here.
    pub modules: Vec<String>,
    pub has_runtime_frames: bool,
    /// The functions of each frame, one frame after the other.
    frame_functions: Vec<FunctionId>,
    /// Where each frame's functions start in `frame_functions`, and last where they all end.
    frame_starts: Vec<u32>,
}

impl Index<FunctionId> for Functions {
    type Output = Function;

    fn index(&self, id: FunctionId) -> &Function {
        &self.list[id.at()]
    }
}

impl Functions {
    pub fn new(table: &StackTable, names: &Names) -> Functions {
        let mut functions = Functions { frame_starts: vec![0], ..Functions::default() };
        let mut module_indices: FxHashMap<String, u32> = FxHashMap::default();
        let mut index_of_module = |name: &str| {
            *module_indices.entry(name.to_lowercase()).or_insert_with(|| {
                functions.modules.push(name.to_owned());
                functions.modules.len() as u32 - 1
            })
        };
        let modules: Vec<u32> = table.modules().iter().map(|module| index_of_module(module.name())).collect();
        let origins: Vec<Option<SourceOrigin>> = table.modules().iter().map(SourceOrigin::of).collect();
        functions.has_runtime_frames = origins.iter().any(Option::is_some);
        let mut known: FxHashMap<(Option<u32>, Arc<str>), FunctionId> = FxHashMap::default();
        for (id, frame) in (0..).map(FrameId).zip(table.frames()) {
            let module = frame.module.map(|module| modules[module.at()]);
            let module_name = module.map(|module| functions.modules[module as usize].as_str());
            let origin = frame.module.and_then(|module| origins[module.at()]);
            let symbols = names.of(id);
            let unnamed = || match (module_name, frame.offset) {
                (Some(module), Some(offset)) => format!("{module}+{offset:#x}"),
                (None, Some(address)) => format!("{address:#x}"),
                (module, None) => module.unwrap_or("[unknown]").to_owned(),
            };
            let mut add = |name: Arc<str>, file: Option<&str>| {
                let function = *known.entry((module, name)).or_insert_with_key(|(_, name)| {
                    let function = match (origin, module_name) {
                        (Some(origin), Some(module_name)) => Function::of_runtime(name, origin, module_name),
                        _ => Function::native(
                            name,
                            symbols.is_some(),
                            file,
                            module_name,
                            table.is_in_kernel(id),
                        ),
                    };
                    functions.list.push(Function { module, ..function });
                    FunctionId(functions.list.len() as u32 - 1)
                });
                functions.frame_functions.push(function);
            };
            match symbols {
                Some(symbols) => {
                    for symbol in symbols.iter() {
                        add(Arc::clone(&symbol.function), symbol.file.as_deref());
                    }
                }
                None => add(unnamed().into(), None),
            }
            functions.frame_starts.push(functions.frame_functions.len() as u32);
        }
        functions
    }

    /// The functions of a frame, the innermost inlined one first. There is at least one.
    #[inline]
    pub fn of(&self, frame: FrameId) -> &[FunctionId] {
        let start = self.frame_starts[frame.at()] as usize;
        let end = self.frame_starts[frame.at() + 1] as usize;
        &self.frame_functions[start..end]
    }

    pub fn module_name(&self, function: FunctionId) -> Option<&str> {
        Some(&self.modules[self[function].module? as usize])
    }
}
