//! What the Stacks panel works out in the background: the weighed stacks in one view, and a search among them.

use std::sync::Arc;

use runlane_analysis::code::{Code, Flame, FunctionId, Query, Subject, Tally, by_function, by_module};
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
    pub query: Query,
    pub view: StacksView,
    pub is_inverted: bool,
    pub version: u64,
}

pub enum ProfileContent {
    Flame(Flame),
    /// With a frame in each function, from the heaviest stack through it.
    Functions(Vec<Tally<Option<FunctionId>>>, Vec<Option<FrameId>>),
    Modules(Vec<Tally<Option<u32>>>),
}

pub struct Profile {
    pub stacks: Arc<LoadedStacks>,
    pub query: Query,
    pub content: ProfileContent,
    whole: u64,
    /// A few words on missing symbols, if they matter.
    pub unnamed: Option<String>,
}

/// Those that a search finds.
#[derive(Default)]
pub struct Matches {
    /// For each function.
    pub functions: Vec<bool>,
    pub weight: u64,
    /// Places in a table, in order. In a flame graph, only the heaviest node.
    pub rows: Vec<usize>,
}

impl Profile {
    pub fn new(
        stacks: Arc<LoadedStacks>,
        timeline: &Timeline,
        question: ProfileQuestion,
        monitor: &Monitor,
    ) -> Profile {
        /// Less than this part of the weight is not worth a warning.
        const NOTABLE_DIVISOR: u64 = 10;
        const HEAVIEST_LOOKED_AT: usize = 2000;
        let code = &stacks.code;
        let weighed = if code.has(question.query.of) {
            code.weigh(timeline, &question.query, monitor)
        } else {
            Vec::new()
        };
        let content = match question.view {
            StacksView::Flame => ProfileContent::Flame(Flame::new(code, &weighed, question.is_inverted)),
            StacksView::Modules => ProfileContent::Modules(by_module(code, &weighed)),
            StacksView::Functions => {
                let mut frames = vec![None; code.functions.list.len()];
                for frame in weighed.iter().flat_map(|weighed| code.stacks.table.frames_of(weighed.stack)) {
                    code.functions
                        .of(frame)
                        .iter()
                        .for_each(|function| _ = frames[function.at()].get_or_insert(frame));
                }
                ProfileContent::Functions(by_function(code, &weighed), frames)
            }
        };
        let heaviest = &weighed[..weighed.len().min(HEAVIEST_LOOKED_AT)];
        let mut lacking =
            symbols::unnamed(code, heaviest.iter().map(|weighed| (weighed.stack, weighed.weight.total)));
        let notable = Scale::new(code, heaviest, true).whole / NOTABLE_DIVISOR;
        lacking.retain(|module| module.weight >= notable);
        let unnamed = match &lacking[..] {
            [] => None,
            [only] => Some(format!("{} lacks symbols", printable(module_label(Some(&only.name))))),
            several => Some(format!("{} modules lack symbols", several.len())),
        };
        let whole = Scale::new(code, &weighed, true).whole;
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

    /// Rows, or nodes.
    pub fn len(&self) -> usize {
        match &self.content {
            ProfileContent::Flame(flame) => flame.nodes.len(),
            ProfileContent::Functions(rows, _) => rows.len(),
            ProfileContent::Modules(rows) => rows.len(),
        }
    }

    /// Of a row or a node, with its name.
    pub fn subject(&self, at: usize) -> Option<(Subject, String)> {
        let function = match &self.content {
            ProfileContent::Flame(flame) => flame.nodes.get(at)?.function?,
            ProfileContent::Functions(rows, _) => rows.get(at)?.key?,
            ProfileContent::Modules(rows) => {
                return Some((Subject::Module(rows.get(at)?.key), printable(self.module_name(rows[at].key))));
            }
        };
        Some((Subject::Function(function), function_name(self.code(), Some(function))))
    }

    fn module_name(&self, module: Option<u32>) -> &str {
        module_label(module.map(|module| self.code().functions.modules[module as usize].as_str()))
    }

    pub fn symbol(&self, at: usize) -> Option<Symbol> {
        let (function, frame) = match &self.content {
            ProfileContent::Flame(flame) => (flame.nodes.get(at)?.function?, flame.nodes[at].frame?),
            ProfileContent::Functions(rows, frames) => (rows.get(at)?.key?, frames[rows[at].key?.at()]?),
            ProfileContent::Modules(_) => return None,
        };
        steps_in(self.code(), frame).find(|step| step.function == function)?.symbol.cloned()
    }

    /// The headings and cells of these rows of a table.
    pub fn cells(&self, rows: &[usize]) -> (Vec<Heading>, Vec<Vec<String>>) {
        let scale = self.scale();
        match &self.content {
            ProfileContent::Flame(_) => Default::default(),
            ProfileContent::Functions(all, _) => {
                let table = Table::of(rows.iter().map(|&at| TallyRow { scale, tally: all[at] }));
                (table.headings(), table.cells().collect())
            }
            ProfileContent::Modules(all) => {
                let table = Table::of(rows.iter().map(|&at| TallyRow { scale, tally: all[at] }));
                (table.headings(), table.cells().collect())
            }
        }
    }

    pub fn search(&self, text: &str) -> Matches {
        let stacks = &self.code().functions;
        let text = text.to_lowercase();
        let has_it = |name: &str| name.to_lowercase().contains(&text);
        let modules: Vec<bool> = stacks.modules.iter().map(|name| has_it(module_label(Some(name)))).collect();
        let functions = stacks.list.iter().map(|function| {
            has_it(&function.name) || function.module.is_some_and(|module| modules[module as usize])
        });
        let mut found = Matches { functions: functions.collect(), ..Matches::default() };
        let is_found =
            |function: Option<FunctionId>| function.is_some_and(|function| found.functions[function.at()]);
        let (rows, weights): (Vec<usize>, Vec<u64>) = match &self.content {
            ProfileContent::Functions(rows, _) => rows
                .iter()
                .enumerate()
                .filter(|(_, row)| is_found(row.key))
                .map(|(at, row)| (at, row.own.total))
                .unzip(),
            ProfileContent::Modules(rows) => rows
                .iter()
                .enumerate()
                .filter(|(_, row)| has_it(self.module_name(row.key)))
                .map(|(at, row)| (at, row.own.total))
                .unzip(),
            ProfileContent::Flame(flame) => {
                // What lies within a match is counted with that.
                let mut is_within = vec![false; flame.nodes.len()];
                let mut outermost = Vec::new();
                for (at, node) in flame.nodes.iter().enumerate() {
                    outermost.extend(
                        (is_found(node.function) && !is_within[node.parent as usize])
                            .then_some((at, node.weight.total)),
                    );
                    is_within[at] = is_found(node.function) || is_within[node.parent as usize];
                }
                let heaviest = outermost.iter().rev().max_by_key(|(_, weight)| weight).map(|&(at, _)| at);
                (Vec::from_iter(heaviest), outermost.into_iter().map(|(_, weight)| weight).collect())
            }
        };
        found.rows = rows;
        found.weight = weights.into_iter().capped_sum();
        found
    }
}
