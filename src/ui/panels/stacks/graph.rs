//! The view of a flame graph: where its boxes are on the screen, and how keys move between them.
//!
//! The root is on top. A node is an index into the [`Flame`], and 0 is the root.
//!
//! A box's width is its *weight*, such as the CPU time of the stacks through it. `Code` is a trace's stacks, with the
//! function names that have been found for them.

use std::ops::Range;

use runlane_analysis::code::{Code, Flame, FunctionId};

use crate::ui::keys::Action;

#[derive(Default)]
pub struct FlameView {
    /// The node that has the cursor.
    pub chosen: u32,
    /// The node that has the whole width.
    pub zoom: u32,
    /// The depth of the first row on screen.
    pub top: u32,
    pub columns: usize,
    pub rows: u32,
}

/// A node's box on the screen.
pub struct PlacedBox {
    pub node: u32,
    pub row: usize,
    pub columns: Range<usize>,
}

impl FlameView {
    fn columns_of(&self, flame: &Flame, node: u32) -> Range<usize> {
        let zoom = flame.node(self.zoom);
        let entry = flame.node(node);
        // The column of a weight's offset from the left, rounded to the nearest.
        let column = |weight: u64| {
            let halves = u128::from(weight.saturating_sub(zoom.start)) * 2 * self.columns as u128
                / u128::from(zoom.weight.total.max(1));
            (halves.div_ceil(2) as usize).min(self.columns)
        };
        if entry.depth <= zoom.depth {
            0..self.columns
        } else {
            column(entry.start)..column(entry.start.saturating_add(entry.weight.total))
        }
    }

    /// The nodes that are at least a cell wide, down to the depth `deepest`, parents first. The work is bounded by the
    /// screen's size.
    fn wide_enough(&self, flame: &Flame, deepest: u32) -> Vec<u32> {
        let mut nodes: Vec<u32> = flame.ancestry(self.zoom).chain([0]).collect();
        nodes.reverse();
        let mut next = nodes.len() - 1;
        while let Some(&node) = nodes.get(next).filter(|&&node| flame.node(node).depth < deepest) {
            // Children come heaviest first, and at most `columns` of them can get a cell. Rounding can give a cell to a
            // light one, so a few times that many are tried, which still bounds the work.
            let children = flame.children(node).iter().take(4 * self.columns);
            nodes.extend(children.filter(|&&child| !self.columns_of(flame, child).is_empty()));
            next += 1;
        }
        nodes
    }

    /// The boxes to draw. The chosen one comes last, and has a cell however light it is.
    pub fn shown(&self, flame: &Flame) -> Vec<PlacedBox> {
        let nodes = self
            .wide_enough(flame, self.top + self.rows)
            .into_iter()
            .filter(|&node| node != self.chosen)
            .chain([self.chosen]);
        let placed = |node: u32| {
            let row = flame.node(node).depth.checked_sub(self.top).filter(|&row| row < self.rows)?;
            let Range { start, end } = self.columns_of(flame, node);
            let start = start.min(self.columns.checked_sub(1)?);
            Some(PlacedBox { node, row: row as usize, columns: start..end.max(start + 1) })
        };
        nodes.filter_map(placed).collect()
    }

    /// Whether any box lies below the last row.
    pub fn goes_on_below(&self, flame: &Flame) -> bool {
        let below = self.top + self.rows;
        self.wide_enough(flame, below).iter().any(|&node| flame.node(node).depth >= below)
    }

    /// Returns whether the action is one that a flame graph handles.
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

    /// Chooses the box that was clicked, or zooms into it if it is chosen already.
    pub fn click(&mut self, flame: &Flame, column: usize, row: usize) {
        match self.shown(flame).iter().rfind(|shown| shown.row == row && shown.columns.contains(&column)) {
            Some(shown) if shown.node == self.chosen => self.zoom_in(flame),
            Some(shown) => self.chosen = shown.node,
            None => {}
        }
    }

    /// Chooses `node` and scrolls to it, zooming out if it lies beside the zoomed box.
    pub fn choose(&mut self, flame: &Flame, node: u32) {
        self.chosen = node;
        let is_under =
            |node: u32, ancestor: u32| ancestor == 0 || flame.ancestry(node).any(|above| above == ancestor);
        if !is_under(node, self.zoom) && !is_under(self.zoom, node) {
            self.zoom = 0;
        }
        self.reveal(flame);
    }

    /// Scrolls to show the chosen box, with a few rows of its callees.
    pub fn reveal(&mut self, flame: &Flame) {
        let depth = flame.node(self.chosen).depth;
        let below =
            self.heaviest_path(flame, self.chosen).skip(1).take(self.rows as usize / 3).count() as u32;
        let with_its_caller = self.top.min(depth.saturating_sub(1));
        let with_its_callees = with_its_caller.max((depth + below + 1).saturating_sub(self.rows));
        // With very few rows, the chosen frame itself matters most.
        self.top = with_its_callees.min(depth);
    }

    /// The nodes from `node` down: towards the zoomed box while above that, and then through the heaviest callees.
    fn heaviest_path(&self, flame: &Flame, node: u32) -> impl Iterator<Item = u32> {
        let towards_zoom =
            |node: u32| flame.ancestry(self.zoom).find(|&below| flame.node(below).parent == node);
        std::iter::successors(Some(node), move |&node| {
            towards_zoom(node).or(flame.children(node).first().copied())
        })
    }

    /// Moves up to a caller, or down to the heaviest callee.
    fn step(&mut self, flame: &Flame, rows: isize) {
        let reached = if rows < 0 {
            flame.ancestry(self.chosen).nth(rows.unsigned_abs())
        } else {
            self.heaviest_path(flame, self.chosen).take((rows as usize).saturating_add(1)).last()
        };
        self.choose(flame, reached.unwrap_or(0));
    }

    /// Moves left or right along the chosen box's row. It stops at the boxes on screen, and at the chosen box's
    /// siblings even if they are too narrow to draw.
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
        let index = row.iter().position(|&node| node == self.chosen).unwrap_or(0);
        self.chosen = row[index.saturating_add_signed(steps as isize).min(row.len() - 1)];
    }

    fn zoom_in(&mut self, flame: &Flame) {
        self.zoom = self.chosen;
        self.top = flame.node(self.zoom).depth.saturating_sub(1);
        self.reveal(flame);
    }

    /// Zooms out to the nearest caller that is wider.
    fn zoom_out(&mut self, flame: &Flame) {
        let weight = flame.node(self.zoom).weight.total;
        let wider = flame.ancestry(self.zoom).find(|&node| flame.node(node).weight.total > weight);
        self.zoom =
            wider.filter(|&node| flame.node(node).weight.total < flame.node(0).weight.total).unwrap_or(0);
        self.top = self.top.min(flame.node(self.zoom).depth.saturating_sub(1));
        self.reveal(flame);
    }

    /// Chooses the first box to show. The *trunk* is the chain of boxes from the root that each have at least nine
    /// tenths of the total weight. If it is deeper than half of the rows on screen, the view starts at its last box,
    /// and otherwise at the root.
    pub fn start_at_first_fork(&mut self, flame: &Flame) {
        let min_weight = flame.node(0).weight.total / 10 * 9;
        let trunk = self
            .heaviest_path(flame, 0)
            .take_while(|&node| flame.node(node).weight.total >= min_weight)
            .last()
            .unwrap_or(0);
        let depth = flame.node(trunk).depth;
        if depth > self.rows / 2 {
            self.chosen = trunk;
            self.top = depth.saturating_sub(2);
        } else {
            self.chosen = 0;
            self.top = 0;
        }
    }

    /// Moves the zoom and the choice from an old graph to a new one, following their callers' names as far as they match.
    pub fn carry_over(&mut self, (old_code, old_flame): (&Code, &Flame), (code, flame): (&Code, &Flame)) {
        let name = |code: &Code, function: Option<FunctionId>| {
            function.map(|function| code.functions[function].name.clone())
        };
        let find = |node: u32| {
            let mut path: Vec<u32> = old_flame.ancestry(node).collect();
            let mut found: u32 = 0;
            while let Some(wanted) = path.pop().map(|node| name(old_code, old_flame.node(node).function))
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
