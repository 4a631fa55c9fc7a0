//! A *family* is members of one kind: the slices of one name, or the work items of one pool. It is gathered in bounded
//! memory, and then divided into slow members and ordinary ones.

use runlane_trace::base::capped::CappedSum;

use super::{Baseline, Member, Members, Subject, SubjectKind};
use crate::diagnosis::account::scaled;
use crate::policy::POLICY;
use crate::sampling::is_sampled;

/// The largest sample of short members. More would tell nothing new about what is typical.
const MAX_SAMPLED: usize = 2048;

#[derive(Default)]
pub struct Family {
    /// Every member that is long enough to be noticed. Their number is bounded by the length of the trace.
    long: Vec<Member>,
    /// A sample of the other members, and their count and time.
    short: Members,
    /// The sample holds about one in `2.pow(thinning)` of the short members.
    thinning: u32,
}

impl Family {
    #[inline]
    pub fn add(&mut self, member: Member) {
        if member.span.nanos() >= POLICY.noticeable {
            self.long.push(member);
            return;
        }
        self.short.count += 1;
        self.short.nanos = self.short.nanos.saturating_add(member.span.nanos());
        if is_sampled(member.span.from, self.thinning) {
            self.short.list.push(member);
            self.thin();
        }
    }

    pub fn merge(&mut self, other: Family) {
        self.long.extend(other.long);
        self.short.count += other.short.count;
        self.short.nanos = self.short.nanos.saturating_add(other.short.nanos);
        if other.thinning > self.thinning {
            self.thinning = other.thinning;
            self.short.list.retain(|member| is_sampled(member.span.from, other.thinning));
        }
        self.short
            .list
            .extend(other.short.list.iter().filter(|member| is_sampled(member.span.from, self.thinning)));
        self.thin();
    }

    fn thin(&mut self) {
        // Members that start at one instant are all kept or all dropped, so the thinning must stop somewhere.
        while self.short.list.len() > MAX_SAMPLED && self.thinning < u32::BITS {
            self.thinning += 1;
            self.short.list.retain(|member| is_sampled(member.span.from, self.thinning));
        }
    }

    pub fn count(&self) -> u64 {
        self.short.count + self.long.len() as u64
    }

    pub fn is_comparable(&self) -> bool {
        self.count() >= POLICY.min_compared
    }

    /// The lower of the two middle lengths, or 0 if there are no members.
    pub fn median(&self) -> u64 {
        let rank = self.count().saturating_sub(1) / 2;
        let (members, index) = match rank.checked_sub(self.short.count) {
            Some(rank_among_long) => (&self.long, rank_among_long),
            None => (&self.short.list, scaled(rank, self.short.list.len() as u64, self.short.count)),
        };
        let mut lengths: Vec<u64> = members.iter().map(|member| member.span.nanos()).collect();
        if lengths.is_empty() { 0 } else { *lengths.select_nth_unstable(index as usize).1 }
    }

    pub fn into_members(self) -> Members {
        let long = Members::of(self.long);
        let mut list = [long.list, self.short.list].concat();
        list.sort_by_key(|member| (member.span.from, member.thread));
        Members {
            list,
            count: long.count + self.short.count,
            nanos: long.nanos.saturating_add(self.short.nanos),
        }
    }

    /// The part of the short members that `is_wanted` picks, estimated from their sample.
    fn short_part(&self, is_wanted: impl Fn(u64) -> bool) -> Members {
        let listed_nanos: u64 = self.short.list.iter().map(|member| member.span.nanos()).capped_sum();
        let part = Members::of(
            self.short.list.iter().copied().filter(|member| is_wanted(member.span.nanos())).collect(),
        );
        Members {
            count: scaled(part.count, self.short.count, self.short.list.len() as u64),
            nanos: scaled(part.nanos, self.short.nanos, listed_nanos),
            list: part.list,
        }
    }

    /// The family as a subject whose baseline is its typical member.
    pub fn into_subject(self, kind: SubjectKind) -> Subject {
        let median = self.median();
        let count = self.count();
        let nanos =
            self.long.iter().map(|member| member.span.nanos()).capped_sum().saturating_add(self.short.nanos);
        let slow_from = median.saturating_mul(POLICY.slow_factor).max(1);
        let is_near = |length: u64| (median / POLICY.slow_factor..=slow_from).contains(&length);
        let near_count = self.short_part(is_near).count
            + self.long.iter().filter(|member| is_near(member.span.nanos())).count() as u64;

        // A member that is slow by less than is noticeable counts only if all such members are a major part together.
        let short_slow = self.short_part(|length| length >= slow_from);
        let long_slow =
            self.long.iter().map(|member| member.span.nanos()).filter(|&length| length >= slow_from);
        let noticeable_from = slow_from.max(median.saturating_add(POLICY.noticeable));
        let slightly_slow_nanos =
            long_slow.filter(|&length| length < noticeable_from).capped_sum() + short_slow.nanos;
        let do_slight_ones_count = slightly_slow_nanos > nanos / POLICY.slow_factor;
        let slow_from = if do_slight_ones_count { slow_from } else { noticeable_from };

        let with_long = |short: Members, is_slow: bool| {
            let long =
                self.long.iter().copied().filter(|member| (member.span.nanos() >= slow_from) == is_slow);
            let long = Members::of(long.collect());
            let mut list = short.list;
            list.extend(long.list);
            list.sort_by_key(|member| (member.span.from, member.thread));
            Members { list, count: short.count + long.count, nanos: short.nanos.saturating_add(long.nanos) }
        };
        let slow = with_long(self.short_part(|length| length >= slow_from), true);
        let mut ordinary = with_long(self.short_part(|length| length < slow_from), false);
        ordinary.count = count - slow.count;
        ordinary.nanos = nanos.saturating_sub(slow.nanos);
        let is_steady = near_count >= count - count / POLICY.major_divisor;
        Subject::new(kind, ordinary, Baseline::Typical { slow, median, is_steady })
    }
}
