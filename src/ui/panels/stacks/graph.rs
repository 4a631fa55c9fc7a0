//! A flame graph on the screen: where its boxes are, and the way from one to the next. The root is on top.

use std::ops::Range;

use runlane_analysis::code::{Code, Flame, FunctionId};

use crate::ui::keys::Action;

#[derive(Default)]
pub struct FlameView {
    pub chosen: u32,
    /// The node that has the whole width.
    pub zoom: u32,
    /// The depth of the first row.
    pub top: u32,
    pub columns: usize,
    pub rows: u32,
}

pub struct PlacedBox {
    pub node: u32,
    pub row: usize,
    pub columns: Range<usize>,
}

impl FlameView {
    fn columns_of(&self, flame: &Flame, node: u32) -> Range<usize> {
        let zoom = flame.node(self.zoom);
        let own = flame.node(node);
        let column = |weight: u64| {
            let halves = u128::from(weight.saturating_sub(zoom.start)) * 2 * self.columns as u128
                / u128::from(zoom.weight.total.max(1));
            (halves.div_ceil(2) as usize).min(self.columns)
        };
        if own.depth <= zoom.depth {
            0..self.columns
        } else {
            column(own.start)..column(own.start.saturating_add(own.weight.total))
        }
    }

    /// Those with a cell of their own, down to a depth, parents first. The work follows the screen's size.
    fn wide_enough(&self, flame: &Flame, deepest: u32) -> Vec<u32> {
        let mut nodes: Vec<u32> = flame.ancestry(self.zoom).chain([0]).collect();
        nodes.reverse();
        let mut next = nodes.len() - 1;
        while let Some(&node) = nodes.get(next).filter(|&&node| flame.node(node).depth < deepest) {
            let children = flame.children(node).iter().take(4 * self.columns);
            nodes.extend(children.filter(|&&child| !self.columns_of(flame, child).is_empty()));
            next += 1;
        }
        nodes
    }

    /// The chosen one comes last, and has a cell however light it is.
    pub fn shown(&self, flame: &Flame) -> Vec<PlacedBox> {
        let nodes = self
            .wide_enough(flame, self.top + self.rows)
            .into_iter()
            .filter(|&node| node != self.chosen)
            .chain([self.chosen]);
        let place = |node: u32| {
            let row = flame.node(node).depth.checked_sub(self.top).filter(|&row| row < self.rows)?;
            let Range { start, end } = self.columns_of(flame, node);
            let start = start.min(self.columns.checked_sub(1)?);
            Some(PlacedBox { node, row: row as usize, columns: start..end.max(start + 1) })
        };
        nodes.filter_map(place).collect()
    }

    /// Whether any box lies below the last row.
    pub fn goes_on_below(&self, flame: &Flame) -> bool {
        let below = self.top + self.rows;
        self.wide_enough(flame, below).iter().any(|&node| flame.node(node).depth >= below)
    }

    /// Whether the action is one for a graph.
    pub fn act(&mut self, action: Action, flame: &Flame) -> bool {
        match action {
            Action::Step(rows) => self.step(flame, rows),
            Action::Page(pages) => self.step(flame, pages * self.rows as isize),
            Action::Scrub(steps) => self.sidestep(flame, steps),
            Action::Enter => self.zoom_in(flame),
            Action::Back if self.zoom != 0 => self.zoom_out(flame),
            Action::Escape if self.zoom != 0 => self.zoom = 0,
            _ => return false,
        }
        true
    }

    /// It chooses a box, or zooms into the chosen one.
    pub fn click(&mut self, flame: &Flame, column: usize, row: usize) {
        match self.shown(flame).iter().rfind(|shown| shown.row == row && shown.columns.contains(&column)) {
            Some(shown) if shown.node == self.chosen => self.zoom_in(flame),
            Some(shown) => self.chosen = shown.node,
            None => {}
        }
    }

    pub fn choose(&mut self, flame: &Flame, node: u32) {
        self.chosen = node;
        let is_related = |one: u32, other: u32| other == 0 || flame.ancestry(one).any(|above| above == other);
        if !is_related(node, self.zoom) && !is_related(self.zoom, node) {
            self.zoom = 0;
        }
        self.reveal(flame);
    }

    /// With a few of the rows below it, which are where it leads.
    pub fn reveal(&mut self, flame: &Flame) {
        let depth = flame.node(self.chosen).depth;
        let below =
            self.heaviest_path(flame, self.chosen).skip(1).take(self.rows as usize / 3).count() as u32;
        self.top = self
            .top
            .min(depth.saturating_sub(1))
            .max((depth + below + 1).saturating_sub(self.rows))
            .min(depth);
    }

    /// From a node down.
    fn heaviest_path(&self, flame: &Flame, node: u32) -> impl Iterator<Item = u32> {
        let towards_zoom =
            |node: u32| flame.ancestry(self.zoom).find(|&below| flame.node(below).parent == node);
        std::iter::successors(Some(node), move |&node| {
            towards_zoom(node).or(flame.children(node).first().copied())
        })
    }

    /// Up to a caller, or down to the heaviest callee.
    fn step(&mut self, flame: &Flame, rows: isize) {
        let reached = match rows < 0 {
            true => flame.ancestry(self.chosen).nth(rows.unsigned_abs()).unwrap_or(0),
            false => self
                .heaviest_path(flame, self.chosen)
                .take((rows as usize).saturating_add(1))
                .last()
                .unwrap_or(0),
        };
        self.choose(flame, reached);
    }

    /// Along its row: to any box that shows, and to its siblings however light.
    fn sidestep(&mut self, flame: &Flame, steps: i64) {
        let depth = flame.node(self.chosen).depth;
        if depth <= flame.node(self.zoom).depth {
            return;
        }
        let siblings = flame.children(flame.node(self.chosen).parent).iter().copied();
        let mut row: Vec<u32> = self
            .wide_enough(flame, depth)
            .into_iter()
            .filter(|&node| flame.node(node).depth == depth)
            .chain(siblings)
            .collect();
        row.sort_by_key(|&node| (flame.node(node).start, node));
        row.dedup();
        let at = row.iter().position(|&node| node == self.chosen).unwrap_or(0);
        self.chosen = row[at.saturating_add_signed(steps as isize).min(row.len() - 1)];
    }

    fn zoom_in(&mut self, flame: &Flame) {
        self.zoom = self.chosen;
        self.top = flame.node(self.zoom).depth.saturating_sub(1);
        self.reveal(flame);
    }

    /// To the nearest caller that is wider.
    fn zoom_out(&mut self, flame: &Flame) {
        let weight = flame.node(self.zoom).weight.total;
        let wider = flame.ancestry(self.zoom).find(|&node| flame.node(node).weight.total > weight);
        self.zoom =
            wider.filter(|&node| flame.node(node).weight.total < flame.node(0).weight.total).unwrap_or(0);
        self.top = self.top.min(flame.node(self.zoom).depth.saturating_sub(1));
        self.reveal(flame);
    }

    /// Below a trunk that would fill the rows with boxes of one width.
    pub fn start_at_first_fork(&mut self, flame: &Flame) {
        let most = flame.node(0).weight.total / 10 * 9;
        let trunk = self
            .heaviest_path(flame, 0)
            .take_while(|&node| flame.node(node).weight.total >= most)
            .last()
            .unwrap_or(0);
        let depth = flame.node(trunk).depth;
        (self.chosen, self.top) =
            if depth > self.rows / 2 { (trunk, depth.saturating_sub(2)) } else { (0, 0) };
    }

    /// To the nodes of another graph that have the same names above them, as far as it has any.
    pub fn carry_over(&mut self, old: (&Code, &Flame), (code, flame): (&Code, &Flame)) {
        let name = |code: &Code, function: Option<FunctionId>| {
            function.map(|function| code.functions[function].name.clone())
        };
        let find = |node: u32| {
            let mut path: Vec<u32> = old.1.ancestry(node).collect();
            let mut found: u32 = 0;
            while let Some(wanted) = path.pop().map(|node| name(old.0, old.1.node(node).function))
                && let Some(&child) = flame
                    .children(found)
                    .iter()
                    .find(|&&child| name(code, flame.node(child).function) == wanted)
            {
                found = child;
            }
            found
        };
        self.zoom = find(self.zoom);
        self.chosen = find(self.chosen);
        self.choose(flame, self.chosen);
    }
}
