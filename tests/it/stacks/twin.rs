//! The quick ways to a profile and a flame graph, against plain ones.

use std::collections::BTreeMap;

use runlane::{Trace, naming};
use runlane_analysis::code::{
    Code, Depth, Flame, FunctionId, ProfileQuery, StackWeight, Weighed, Weighing, Who,
};
use runlane_analysis::filter::Filter;
use runlane_model::timeline::Timeline;
use runlane_symbols::Symbolizer;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::Span;

use crate::harness::{File, project};
use crate::support::stacks::everywhere;

fn each_trace(check: impl Fn(&str, &Timeline, &Code)) {
    let real = std::fs::read(project("tests/scenes/servers/recorded/two-faults.data.zst")).unwrap();
    for (name, bytes) in everywhere().into_iter().chain([("a whole machine", real)]) {
        let file = File::new(bytes);
        let monitor = Monitor::default();
        let trace = Trace::open(file.beside("trace")).unwrap();
        let timeline = runlane_model::load::load(&trace, &monitor).unwrap();
        check(
            name,
            &timeline,
            &naming::load_code(&trace, &timeline, &Symbolizer::default(), &monitor).unwrap(),
        );
    }
}

fn query(of: Weighing, span: Span) -> ProfileQuery {
    ProfileQuery { of, who: Who::Matching(Filter::default()), span, depth: Depth::Folded }
}

fn plainly(timeline: &Timeline, code: &Code, query: &ProfileQuery) -> Vec<StackWeight> {
    code.weigh(timeline, query, &Monitor::default()).iter().map(Weighed::sum).collect()
}

#[test]
fn sums_by_blocks_are_those_of_the_entries_themselves() {
    each_trace(|name, timeline, code| {
        let mut random = fastrand::Rng::with_seed(1);
        // The made-up traces' events fall on whole microseconds, and so do many of these ends and the blocks' edges.
        let micros = timeline.span.nanos() / 1000;
        for count in [micros.min(430), 43, 5] {
            for round in 0..30 {
                let mut ends = [(); 2].map(|()| timeline.span.from + 1000 * random.u64(..=micros));
                ends.sort();
                let span = if round < 3 { Span::ALL } else { Span::new(ends[0], ends[1]) };
                let query = query(Weighing::ALL[(round + count as usize) % 4], span);
                let mut expected = plainly(timeline, code, &query);
                let mut found =
                    code.weigh_by_blocks(timeline, &query, count.max(1) as usize, &Monitor::default());
                assert!(found.is_sorted_by(|one, next| one.weight.total >= next.weight.total));
                expected.sort_by_key(|sum| sum.stack);
                found.sort_by_key(|sum| sum.stack);
                assert_eq!(found, expected, "{name}, {count} blocks, {query:?}");
            }
        }
    });
}

#[test]
fn each_box_of_an_inverted_graph_weighs_the_stacks_that_end_in_its_functions() {
    each_trace(|name, timeline, code| {
        let profile = plainly(timeline, code, &query(Weighing::Wall, Span::ALL));
        let mut expected: BTreeMap<Vec<Option<FunctionId>>, u64> = BTreeMap::new();
        for sum in &profile {
            let mut functions: Vec<_> = code.functions_of(sum.stack).map(Some).collect();
            functions.resize(functions.len().max(1), None);
            for depth in 1..=functions.len() {
                *expected.entry(functions[..depth].to_vec()).or_default() += sum.weight.total;
            }
        }
        let flame = Flame::new(code, &profile, true);
        assert_eq!(flame.node_count(), expected.len() + 1, "{name}");
        for parent in 0..flame.node_count() as u32 {
            let mut start = flame.node(parent).start;
            for &child in flame.children(parent) {
                let mut path: Vec<_> = flame.ancestry(child).map(|node| flame.node(node).function).collect();
                path.reverse();
                let node = flame.node(child);
                assert_eq!(
                    (node.parent, node.start, node.weight.total),
                    (parent, start, expected[&path]),
                    "{name}"
                );
                start += node.weight.total;
            }
        }
    });
}
