//! Walks the paths of a subject's *members*, the spans that it consists of.
//!
//! A subject with more steps than its budget is sampled: windows that are evenly spread over its time are walked, and
//! each stands for its share of the whole.

use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{Span, ThreadIndex};

use super::path::{ChainPart, Step, Walker};
use super::subjects::{Member, Members};
use crate::LoadedTrace;

/// The most windows in a sample. With this many, a part of a tenth is estimated to within about a fifth of itself.
const MAX_WINDOWS: usize = 256;
/// A window should hold at least this many steps.
const MIN_STEPS_PER_WINDOW: usize = 8;

/// A step, with the time that it stands for.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub step: Step,
    /// An index into [`Account::walks`].
    pub walk: u32,
    pub nanos: u64,
}

/// A member that was walked, or a window of one.
#[derive(Clone, Copy, Debug)]
pub struct Walk {
    pub member: Member,
    /// The time that the walk stands for.
    pub nanos: u64,
}

impl Walk {
    /// How many members the walk stands for.
    pub fn members(&self) -> f64 {
        self.nanos as f64 / self.member.span.nanos().max(1) as f64
    }
}

/// The shares are in the order of their walks, and within a walk in time order. They add up to the members' time.
#[derive(Clone, Debug, Default)]
pub struct Account {
    pub walks: Vec<Walk>,
    pub shares: Vec<Share>,
    pub is_sampled: bool,
}

/// `nanos * numerator / denominator`, without overflow.
pub fn scaled(nanos: u64, numerator: u64, denominator: u64) -> u64 {
    let exact = u128::from(nanos) * u128::from(numerator) / u128::from(denominator.max(1));
    u64::try_from(exact).unwrap_or(u64::MAX)
}

/// A walk of each listed member, whole.
fn whole_walks(members: &Members) -> impl Iterator<Item = Walk> {
    members.list.iter().zip(members.weights()).map(|(&member, nanos)| Walk { member, nanos })
}

impl Account {
    /// `own` are the sorted threads whose running is the subject's own.
    pub fn of(loaded: &LoadedTrace, members: &Members, own: &[ThreadIndex], max_steps: usize) -> Account {
        let mut account =
            Account { is_sampled: members.count > members.list.len() as u64, ..Account::default() };
        let mut walker = Walker::new(loaded, own, max_steps);
        for whole in whole_walks(members) {
            let first = walker.steps.len();
            let parts = whole.member.parts(loaded);
            for part in &parts {
                walker.walk(*part);
            }
            if walker.has_given_up() {
                account = Account::sample(loaded, &mut walker, members, (whole.member, parts));
                break;
            }
            account.add(whole, &walker.steps[first..]);
        }
        // Scaling rounds down, and the longest share takes up what that leaves.
        let sum: u64 = account.shares.iter().map(|share| share.nanos).capped_sum();
        if account.is_sampled
            && let Some(longest) = account.shares.iter_mut().max_by_key(|share| share.nanos)
        {
            longest.nanos += members.nanos.saturating_sub(sum);
        }
        account
    }

    /// Lays the members end to end, and walks a window at each of evenly spaced points. `walker` has just used up its
    /// budget, on the member that comes with its parts in `routed`.
    fn sample(
        loaded: &LoadedTrace,
        walker: &mut Walker,
        members: &Members,
        mut routed: (Member, Vec<ChainPart>),
    ) -> Account {
        let whole_nanos = members.nanos;
        let affordable_nanos: u64 = walker.steps.iter().map(|step| step.span.nanos()).capped_sum();
        let mut account = Account { is_sampled: true, ..Account::default() };
        let window_count = (walker.max_steps / MIN_STEPS_PER_WINDOW).clamp(1, MAX_WINDOWS) as u64;
        let window_nanos = (affordable_nanos / window_count).max(1);
        // A window that is denser than expected is cut short, and its start stands for all of it.
        walker.max_steps = (2 * walker.max_steps / window_count as usize).max(MIN_STEPS_PER_WINDOW);
        // A fixed step would fall into time with work that repeats, so each point lies somewhere within its step.
        let mut points = (0..window_count)
            .map(|number| {
                let within_step = (number as f64 * std::f64::consts::SQRT_2 + 0.5).fract();
                ((number as f64 + within_step) / window_count as f64 * whole_nanos as f64) as u64
            })
            .peekable();
        let mut passed_nanos = 0_u64;
        for Walk { member, nanos } in whole_walks(members) {
            let end = passed_nanos.saturating_add(nanos);
            while let Some(point) = points.next_if(|&point| point < end) {
                // The member is divided into windows, and the one that holds the point is taken.
                let offset = scaled(point.saturating_sub(passed_nanos), member.span.nanos(), nanos);
                let from = member.span.from + offset / window_nanos * window_nanos;
                let window = Span::new(from, from + window_nanos).clipped_to(member.span);
                walker.steps.clear();
                if routed.0 != member {
                    routed = (member, member.parts(loaded));
                }
                let (_, parts) = &routed;
                let first = parts.partition_point(|part| part.span.to <= window.from);
                for part in parts[first..].iter().take_while(|part| part.span.from < window.to) {
                    walker.walk(ChainPart { span: part.span.clipped_to(window), ..*part });
                }
                account.add(Walk { member, nanos: whole_nanos / window_count }, &walker.steps);
            }
            passed_nanos = end;
        }
        account
    }

    fn add(&mut self, walk: Walk, steps: &[Step]) {
        let index = self.walks.len() as u32;
        let walked_nanos: u64 = steps.iter().map(|step| step.span.nanos()).capped_sum();
        self.walks.push(walk);
        for &step in steps {
            self.shares.push(Share {
                step,
                walk: index,
                nanos: scaled(step.span.nanos(), walk.nanos, walked_nanos),
            });
        }
    }

    /// The shares of one walk.
    pub fn shares_of(&self, walk: u32) -> &[Share] {
        let first = self.shares.partition_point(|share| share.walk < walk);
        &self.shares[first..self.shares.partition_point(|share| share.walk <= walk)]
    }
}
