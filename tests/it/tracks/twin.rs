//! Random markers, against a slow twin that keeps plain lists.

use std::collections::BTreeMap;

use runlane::{Level, Time};
use runlane_model::activity::Levels;
use runlane_trace::event::Span;

use crate::harness::{File, seeds};
use crate::support::perfetto;
use crate::support::script::{EPOCH, Step};
use crate::support::tracks::two_threads;

/// A name, from, to, its depth, and the time of its children.
type Plain = (u32, u64, u64, usize, u64);

/// Times are far apart now and then, which packed rows must survive.
fn random_slices(random: &mut fastrand::Rng) -> (File, Vec<Plain>) {
    let mut script = two_threads();
    let mut time = EPOCH + 1_000_000;
    let (mut open, mut closed): (Vec<Plain>, Vec<Plain>) = Default::default();
    while closed.len() < 700 || !open.is_empty() {
        time += if random.u32(..200) == 0 { random.u64(..9_000_000_000) } else { random.u64(..500) };
        let text = if closed.len() < 700 && random.usize(..5) >= open.len() {
            open.push((random.u32(..6), time, 0, open.len(), 0));
            format!("B|10|n{}", open.last().unwrap().0)
        } else {
            let (name, from, _, depth, children) = open.pop().unwrap();
            open.last_mut().into_iter().for_each(|parent| parent.4 += time - from);
            closed.push((name, from, time, depth, children));
            "E|10".to_owned()
        };
        script.steps.push((time, 0, Step::Marker { by: 10, text }));
    }
    (File::new(perfetto::write(&script, false)), closed)
}

#[test]
fn slices_of_a_range_and_their_ranking() {
    for seed in seeds(4) {
        let mut random = fastrand::Rng::with_seed(seed);
        let (file, all) = random_slices(&mut random);
        let zero = file.json("info trace")["zero_clock_ns"].as_u64().unwrap();
        for _ in 0..4 {
            let from = all[random.usize(..300)].1 - 1;
            let to = all[random.usize(400..700)].2 + 1;
            let range = format!("--from {}ns --to {}ns", from - zero, to - zero);
            let within: Vec<&Plain> = all.iter().filter(|slice| slice.1 <= to && from <= slice.2).collect();
            let mut wanted: Vec<_> =
                within.iter().map(|own| [own.1 - zero, own.2 - own.1, own.3 as u64]).collect();
            let rows = file.rows(&format!("slices trace {range}"));
            let mut found: Vec<_> = rows
                .iter()
                .map(|row| ["at_ns", "duration_ns", "depth"].map(|key| row[key].as_u64().unwrap()))
                .collect();
            assert!(found.is_sorted_by_key(|row| row[0]));
            wanted.sort();
            found.sort();
            assert_eq!(found, wanted, "seed {seed}");

            let mut by_name: BTreeMap<String, Vec<&Plain>> = BTreeMap::new();
            within.iter().for_each(|own| by_name.entry(format!("n{}", own.0)).or_default().push(own));
            let rows = file.rows(&format!("slices trace {range} --by name"));
            assert_eq!(rows.len(), by_name.len());
            for row in rows {
                let own = &by_name[row["name"].as_str().unwrap()];
                let mut lengths: Vec<u64> = own.iter().map(|own| own.2 - own.1).collect();
                lengths.sort();
                let rank = |percent: usize| lengths[(lengths.len() * percent).div_ceil(100) - 1];
                let total: u64 = lengths.iter().sum();
                let children: u64 = own.iter().map(|own| own.4).sum();
                assert_eq!(
                    ["count", "total_ns", "self_ns", "p50_ns", "p99_ns", "max_ns"]
                        .map(|key| row[key].as_u64().unwrap()),
                    [own.len() as u64, total, total - children, rank(50), rank(99), rank(100)],
                    "seed {seed}"
                );
            }
        }
    }
}

#[test]
fn a_curve_keeps_its_true_least_and_greatest() {
    for seed in seeds(12) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut time = 0;
        let mut levels = Levels::default();
        let mut plain = Vec::new();
        for _ in 0..3000 {
            time += if random.u32(..300) == 0 { random.u64(1..1 << 34) } else { random.u64(1..900) };
            let value = match random.u64(..=seed % 3 * 60) {
                60 => Level::Whole(random.i64(..)),
                120 => Level::Real(random.f64() + 0.5),
                _ => Level::Whole(random.i64(-50..50)),
            };
            levels.push(Time::from_nanos(time), value);
            plain.push((time, value));
        }
        levels.seal();
        for _ in 0..200 {
            let first = random.usize(..plain.len());
            let most = 1 << random.u32(..12);
            let last = (first + random.usize(..most)).min(plain.len() - 1);
            let span = Span::new(Time::from_nanos(plain[first].0), Time::from_nanos(plain[last].0 + 1));
            let values = || plain[first..=last].iter().map(|&(_, value)| value);
            let bounds = levels.bounds_in(span).unwrap();
            assert_eq!(
                (Some(bounds.least), Some(bounds.greatest)),
                (values().min(), values().max()),
                "seed {seed}"
            );
        }
    }
}
