//! Names for functions that hold across two builds of a program.
//!
//! Offsets do not, so a module that lacks symbols on either side goes by its own name on both.

use runlane_trace::stacks::StackId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Side;
use crate::code::{Code, FunctionId};

/// What compilers add to their copies of a function, which differ from build to build.
const COPY_SUFFIXES: [&str; 7] =
    [".constprop.", ".isra.", ".part.", ".cold", ".llvm.", ".lto_priv.", " [clone "];

#[derive(Default)]
pub struct Glossary {
    pub terms: Vec<String>,
    /// For each side's each function, a place among those.
    places: [Vec<u32>; 2],
}

#[derive(Clone, Copy)]
pub struct Terms<'a> {
    all: &'a [String],
    places: &'a [u32],
}

fn unnamed_modules(code: &Code) -> FxHashSet<String> {
    let mut is_named = vec![false; code.functions.modules.len()];
    for function in code.functions.list.iter().filter(|function| function.is_named) {
        function.module.into_iter().for_each(|module| is_named[module as usize] = true);
    }
    let modules = code.functions.modules.iter().zip(is_named);
    let used: FxHashSet<u32> = code.functions.list.iter().filter_map(|function| function.module).collect();
    (0..)
        .zip(modules)
        .filter(|(at, (_, is_named))| used.contains(at) && !is_named)
        .map(|(_, (name, _))| name.to_lowercase())
        .collect()
}

fn without_suffix(name: &str) -> &str {
    &name[..COPY_SUFFIXES.iter().filter_map(|suffix| name.find(suffix)).min().unwrap_or(name.len())]
}

impl Glossary {
    pub fn of(sides: &[Side; 2]) -> Glossary {
        let codes = sides.each_ref().map(|side| side.loaded.code);
        let unnamed: FxHashSet<String> = codes.into_iter().flatten().flat_map(unnamed_modules).collect();
        let mut terms = Vec::new();
        let mut known = FxHashMap::<&str, u32>::default();
        let places = codes.map(|code| {
            let Some(code) = code else { return Vec::new() };
            let lacks_names: Vec<bool> =
                code.functions.modules.iter().map(|name| unnamed.contains(&name.to_lowercase())).collect();
            let mut places = Vec::new();
            for (id, function) in (0..).map(FunctionId).zip(&code.functions.list) {
                let term = if function.is_named
                    && !function.module.is_some_and(|module| lacks_names[module as usize])
                {
                    without_suffix(&function.name)
                } else {
                    code.functions.module_name(id).unwrap_or("[unknown]")
                };
                places.push(*known.entry(term).or_insert_with(|| {
                    terms.push(term.to_owned());
                    terms.len() as u32 - 1
                }));
            }
            places
        });
        Glossary { terms, places }
    }

    pub fn of_side(&self, side: usize) -> Terms<'_> {
        Terms { all: &self.terms, places: &self.places[side] }
    }
}

impl<'a> Terms<'a> {
    pub fn place(self, function: FunctionId) -> u32 {
        self.places[function.at()]
    }

    /// That of the stack's innermost function that is the program's own.
    pub fn own(self, code: &Code, stack: StackId) -> Option<&'a str> {
        Some(&self.all[self.place(code.own_function(stack)?) as usize])
    }
}
