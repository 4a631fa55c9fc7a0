//! Names for functions that hold across two builds of a program, so that both sides' stacks can be matched.
//!
//! Offsets differ between builds. So if a module lacks symbols on either side, all its functions go by the module's
//! name on both.
//!
//! Two traces, or two ranges of one, are being compared, and each is a *side*. A side's `code` is its stacks with their
//! function names.

use runlane_trace::stacks::StackId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Side;
use crate::code::{Code, FunctionId, without_copy_suffix};

#[derive(Default)]
pub struct FunctionNames {
    /// The distinct names of both sides.
    pub list: Vec<String>,
    /// For each side, by function id, an index into `list`.
    indices: [Vec<u32>; 2],
}

/// One side's view of the shared names.
#[derive(Clone, Copy)]
pub struct SideNames<'a> {
    list: &'a [String],
    indices: &'a [u32],
}

/// The lower-case names of the modules that have functions, but no named one.
fn unnamed_modules(code: &Code) -> FxHashSet<String> {
    let module_count = code.functions.modules.len();
    let mut is_used = vec![false; module_count];
    let mut has_names = vec![false; module_count];
    for function in &code.functions.list {
        if let Some(module) = function.module {
            is_used[module as usize] = true;
            has_names[module as usize] |= function.is_named;
        }
    }
    let unnamed = (0..module_count).filter(|&module| is_used[module] && !has_names[module]);
    unnamed.map(|module| code.functions.modules[module].to_lowercase()).collect()
}

impl FunctionNames {
    pub fn of(sides: &[Side; 2]) -> FunctionNames {
        let codes = sides.each_ref().map(|side| side.loaded.code);
        let unnamed: FxHashSet<String> = codes.into_iter().flatten().flat_map(unnamed_modules).collect();
        let mut list = Vec::new();
        let mut known = FxHashMap::<&str, u32>::default();
        let indices = codes.map(|code| {
            let Some(code) = code else { return Vec::new() };
            let lacks_names: Vec<bool> =
                code.functions.modules.iter().map(|name| unnamed.contains(&name.to_lowercase())).collect();
            let mut indices = Vec::new();
            for (id, function) in (0..).map(FunctionId).zip(&code.functions.list) {
                let name = if function.is_named
                    && !function.module.is_some_and(|module| lacks_names[module as usize])
                {
                    without_copy_suffix(&function.name)
                } else {
                    code.functions.module_name(id).unwrap_or("[unknown]")
                };
                indices.push(*known.entry(name).or_insert_with(|| {
                    list.push(name.to_owned());
                    list.len() as u32 - 1
                }));
            }
            indices
        });
        FunctionNames { list, indices }
    }

    pub fn of_side(&self, side: usize) -> SideNames<'_> {
        SideNames { list: &self.list, indices: &self.indices[side] }
    }
}

impl<'a> SideNames<'a> {
    /// The index of a function's name in [`FunctionNames::list`].
    pub fn index_of(self, function: FunctionId) -> u32 {
        self.indices[function.at()]
    }

    /// The shared name of the function that [`Code::own_function`] picks for `stack`.
    pub fn own_function_name(self, code: &Code, stack: StackId) -> Option<&'a str> {
        Some(&self.list[self.index_of(code.own_function(stack)?) as usize])
    }
}
