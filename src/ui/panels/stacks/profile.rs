//! What the Stacks panel works out in the background: the weighed stacks in one view, and a search among them.
//!
//! A stack's *weight* is what the chosen metric, such as CPU time or time off the CPU, sums to for it. `Code` is a
//! trace's stacks, with the function names that have been found for them.

use std::sync::Arc;

use runlane_analysis::code::{
    Code, CodeTarget, CodeWeight, Flame, FunctionId, ProfileQuery, by_function, by_module,
};
use runlane_model::timeline::Timeline;
use runlane_trace::base::capped::CappedSum;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::stacks::{FrameId, Symbol};

use crate::report::code::{function_name, module_label, steps_in};
use crate::report::rows::{Scale, TallyRow};
use crate::report::symbols;
use crate::report::table::{Heading, Table};
use crate::report::text::printable;
use crate::ui::document::LoadedStacks;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum StacksView {
    #[default]
    Flame,
    Functions,
    Modules,
}

#[derive(Clone, PartialEq)]
pub struct ProfileQuestion {
    pub query: ProfileQuery,
    pub view: StacksView,
    pub is_inverted: bool,
    /// The version of the stacks, so that new names ask the question again.
    pub version: u64,
}

pub enum ProfileContent {
    Flame(Flame),
    /// The rows, and for each function a frame in it, from the heaviest stack through it.
    Functions(Vec<CodeWeight<Option<FunctionId>>>, Vec<Option<FrameId>>),
    Modules(Vec<CodeWeight<Option<u32>>>),
}

pub struct Profile {
    pub stacks: Arc<LoadedStacks>,
    pub query: ProfileQuery,
    pub content: ProfileContent,
    /// The total weight.
    whole: u64,
    /// A few words on missing symbols, if they matter.
    pub unnamed: Option<String>,
}

/// What a search of a profile has found.
#[derive(Default)]
pub struct Matches {
    /// For each function, whether its name or its module's matches.
    pub functions: Vec<bool>,
    /// The total weight of the matches.
    pub weight: u64,
    /// The indices of the matching rows of a table, in order. In a flame graph, only the heaviest matching node.
    pub rows: Vec<usize>,
}

impl Profile {
    pub fn new(
        stacks: Arc<LoadedStacks>,
        timeline: &Timeline,
        question: ProfileQuestion,
        monitor: &Monitor,
    ) -> Profile {
        /// A module without symbols is worth a warning if it has one part in this many of the weight.
        const NOTABLE_DIVISOR: u64 = 10;
        /// Only this many of the heaviest stacks are checked for missing symbols.
        const HEAVIEST_LOOKED_AT: usize = 2000;
        let code = &stacks.code;
        let weighed = if code.has(question.query.of) {
            code.weigh_range(timeline, &question.query, monitor)
        } else {
            Vec::new()
        };
        let content = match question.view {
            StacksView::Flame => ProfileContent::Flame(Flame::new(code, &weighed, question.is_inverted)),
            StacksView::Modules => ProfileContent::Modules(by_module(code, &weighed)),
            StacksView::Functions => {
                let mut frames = vec![None; code.functions.list.len()];
                for frame in weighed.iter().flat_map(|weighed| code.stacks.table.frames_of(weighed.stack)) {
                    for function in code.functions.of(frame).iter() {
                        frames[function.at()].get_or_insert(frame);
                    }
                }
                ProfileContent::Functions(by_function(code, &weighed), frames)
            }
        };
        let heaviest = &weighed[..weighed.len().min(HEAVIEST_LOOKED_AT)];
        let mut unnamed_modules =
            symbols::unnamed(code, heaviest.iter().map(|weighed| (weighed.stack, weighed.weight.total)));
        // Only the scales' totals are used here, and those do not depend on `is_time`.
        let is_time = true;
        let notable = Scale::new(code, heaviest, is_time).whole / NOTABLE_DIVISOR;
        unnamed_modules.retain(|module| module.weight >= notable);
        let unnamed = match &unnamed_modules[..] {
            [] => None,
            [only] => Some(format!("{} lacks symbols", printable(module_label(Some(&only.name))))),
            several => Some(format!("{} modules lack symbols", several.len())),
        };
        let whole = Scale::new(code, &weighed, is_time).whole;
        Profile { unnamed, whole, content, query: question.query, stacks }
    }

    pub fn code(&self) -> &Code {
        &self.stacks.code
    }

    pub fn scale(&self) -> Scale<'_> {
        Scale { code: self.code(), whole: self.whole, is_time: self.code().weighs_time(self.query.of) }
    }

    pub fn flame(&self) -> Option<&Flame> {
        if let ProfileContent::Flame(flame) = &self.content { Some(flame) } else { None }
    }

    /// The number of rows or nodes.
    pub fn len(&self) -> usize {
        match &self.content {
            ProfileContent::Flame(flame) => flame.node_count(),
            ProfileContent::Functions(rows, _) => rows.len(),
            ProfileContent::Modules(rows) => rows.len(),
        }
    }

    /// The function or module of the row or node with this index, and its name.
    pub fn subject(&self, index: usize) -> Option<(CodeTarget, String)> {
        let function = match &self.content {
            ProfileContent::Flame(flame) => flame.get(index)?.function?,
            ProfileContent::Functions(rows, _) => rows.get(index)?.key?,
            ProfileContent::Modules(rows) => {
                return Some((
                    CodeTarget::Module(rows.get(index)?.key),
                    printable(self.module_name(rows[index].key)),
                ));
            }
        };
        Some((CodeTarget::Function(function), function_name(self.code(), Some(function))))
    }

    fn module_name(&self, module: Option<u32>) -> &str {
        module_label(module.map(|module| self.code().functions.modules[module as usize].as_str()))
    }

    pub fn symbol(&self, index: usize) -> Option<Symbol> {
        let (function, frame) = match &self.content {
            ProfileContent::Flame(flame) => (flame.get(index)?.function?, flame.get(index)?.frame?),
            ProfileContent::Functions(rows, frames) => {
                (rows.get(index)?.key?, frames[rows[index].key?.at()]?)
            }
            ProfileContent::Modules(_) => return None,
        };
        steps_in(self.code(), frame).find(|step| step.function == function)?.symbol.cloned()
    }

    /// The headings and cells of these rows of a table.
    pub fn cells(&self, rows: &[usize]) -> (Vec<Heading>, Vec<Vec<String>>) {
        let scale = self.scale();
        match &self.content {
            ProfileContent::Flame(_) => Default::default(),
            ProfileContent::Functions(tallies, _) => {
                let table = Table::of(rows.iter().map(|&index| TallyRow { scale, tally: tallies[index] }));
                (table.headings(), table.cells().collect())
            }
            ProfileContent::Modules(tallies) => {
                let table = Table::of(rows.iter().map(|&index| TallyRow { scale, tally: tallies[index] }));
                (table.headings(), table.cells().collect())
            }
        }
    }

    /// Finds the functions and modules whose names contain `text`, in any case.
    pub fn search(&self, text: &str) -> Matches {
        let table = &self.code().functions;
        let text = text.to_lowercase();
        let is_match = |name: &str| name.to_lowercase().contains(&text);
        let modules: Vec<bool> =
            table.modules.iter().map(|name| is_match(module_label(Some(name)))).collect();
        let functions = table.list.iter().map(|function| {
            is_match(&function.name) || function.module.is_some_and(|module| modules[module as usize])
        });
        let mut found = Matches { functions: functions.collect(), ..Matches::default() };
        let is_found =
            |function: Option<FunctionId>| function.is_some_and(|function| found.functions[function.at()]);
        let (rows, weights): (Vec<usize>, Vec<u64>) = match &self.content {
            ProfileContent::Functions(rows, _) => rows
                .iter()
                .enumerate()
                .filter(|(_, row)| is_found(row.key))
                .map(|(index, row)| (index, row.own.total))
                .unzip(),
            ProfileContent::Modules(rows) => rows
                .iter()
                .enumerate()
                .filter(|(_, row)| is_match(self.module_name(row.key)))
                .map(|(index, row)| (index, row.own.total))
                .unzip(),
            ProfileContent::Flame(flame) => {
                // A match within another is already counted in the outer one's weight.
                let mut is_within = vec![false; flame.node_count()];
                let mut outermost = Vec::new();
                for (index, node) in flame.nodes().enumerate() {
                    if is_found(node.function) && !is_within[node.parent as usize] {
                        outermost.push((index, node.weight.total));
                    }
                    is_within[index] = is_found(node.function) || is_within[node.parent as usize];
                }
                let heaviest =
                    outermost.iter().rev().max_by_key(|(_, weight)| weight).map(|&(index, _)| index);
                (Vec::from_iter(heaviest), outermost.into_iter().map(|(_, weight)| weight).collect())
            }
        };
        found.rows = rows;
        found.weight = weights.into_iter().capped_sum();
        found
    }
}
