//! The distinct functions that frames stand for. A frame with no name is a function of its own: `libc.so.6+0x85f16`.

use std::ops::Index;
use std::sync::Arc;

use runlane_symbols::Names;
use runlane_trace::stacks::{FrameId, StackTable};
use rustc_hash::FxHashMap;

use super::vocabulary::{Layer, WaitKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(pub u32);

impl FunctionId {
    pub fn at(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug)]
pub struct Function {
    /// As the trace or a symbol file has it, so it may hold anything.
    pub name: Arc<str>,
    pub is_named: bool,
    /// A place in [`Functions::modules`].
    pub module: Option<u32>,
    pub layer: Layer,
    /// What a wait in it is for.
    pub kind: Option<WaitKind>,
}

#[derive(Default)]
pub struct Functions {
    pub list: Vec<Function>,
    /// Base names. Builds of one library, and Windows' spellings of its name, are one module here.
    pub modules: Vec<String>,
    /// Those of each frame, one after the other, and where each frame's start.
    in_frames: Vec<FunctionId>,
    starts: Vec<u32>,
}

impl Index<FunctionId> for Functions {
    type Output = Function;

    fn index(&self, id: FunctionId) -> &Function {
        &self.list[id.at()]
    }
}

impl Functions {
    pub fn new(table: &StackTable, names: &Names) -> Functions {
        let mut functions = Functions { starts: vec![0], ..Functions::default() };
        let mut places: FxHashMap<String, u32> = FxHashMap::default();
        let mut place_of = |name: &str| {
            *places.entry(name.to_lowercase()).or_insert_with(|| {
                functions.modules.push(name.to_owned());
                functions.modules.len() as u32 - 1
            })
        };
        let modules: Vec<u32> = table.modules().iter().map(|module| place_of(module.name())).collect();
        let mut known: FxHashMap<(Option<u32>, Arc<str>), FunctionId> = FxHashMap::default();
        for (id, frame) in (0..).map(FrameId).zip(table.frames()) {
            let module = frame.module.map(|module| modules[module.at()]);
            let module_name = module.map(|module| functions.modules[module as usize].as_str());
            let symbols = names.of(id);
            let unnamed = || match (module_name, frame.offset) {
                (Some(module), Some(offset)) => format!("{module}+{offset:#x}"),
                (None, Some(address)) => format!("{address:#x}"),
                (module, None) => module.unwrap_or("[unknown]").to_owned(),
            };
            let named = symbols
                .into_iter()
                .flat_map(|symbols| symbols.iter().map(|symbol| Arc::clone(&symbol.function)));
            for name in named.chain(symbols.is_none().then(|| unnamed().into())) {
                functions.in_frames.push(*known.entry((module, name)).or_insert_with_key(|(_, name)| {
                    let given = if symbols.is_some() { name } else { "" };
                    let layer = Layer::of(given, module_name, table.is_in_kernel(id));
                    let kind = WaitKind::of_function(given, layer);
                    functions.list.push(Function {
                        name: Arc::clone(name),
                        is_named: symbols.is_some(),
                        module,
                        layer,
                        kind,
                    });
                    FunctionId(functions.list.len() as u32 - 1)
                }));
            }
            functions.starts.push(functions.in_frames.len() as u32);
        }
        functions
    }

    /// Innermost first. There is at least one.
    #[inline]
    pub fn of(&self, frame: FrameId) -> &[FunctionId] {
        &self.in_frames[self.starts[frame.at()] as usize..self.starts[frame.at() + 1] as usize]
    }

    pub fn module_name(&self, function: FunctionId) -> Option<&str> {
        Some(&self.modules[self[function].module? as usize])
    }
}
