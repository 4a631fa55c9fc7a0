//! What some cases lose time to that others do not, for a comparison of two traces. A *case* is a span of one thread.

use runlane_trace::event::{Span, ThreadIndex};

use super::account::Account;
use super::candidate::Candidate;
use super::groups::{Doing, groups, heaviest};
use super::subjects::{Baseline, Member, Members, Subject, SubjectKind};
use super::{ByCause, Cause, Finding, Step};
use crate::LoadedTrace;

type Case = (ThreadIndex, Span);

/// A comparison explains many changes, so each has few steps to spend.
const MAX_STEPS: usize = 4000;

impl LoadedTrace<'_> {
    fn subject_of(&self, cases: &[Case]) -> (Subject, Account) {
        let members = Members::of(cases.iter().map(|&(thread, span)| Member::new(thread, span)).collect());
        let account = Account::of(self, &members, &[], MAX_STEPS);
        (Subject::new(SubjectKind::WorkItems, members, Baseline::Work), account)
    }

    /// The time of each cause in the mean case.
    pub fn mean_by_cause(&self, cases: &[Case]) -> ByCause {
        let mut mean = ByCause::default();
        for share in self.subject_of(cases).1.shares {
            mean.add(share.step.label.cause, share.nanos / cases.len() as u64);
        }
        mean
    }

    /// The finding for the cause that takes most beyond `usual`, a mean case. Only those steps are looked at that
    /// `is_counted` picks, given the thread of their case.
    pub fn contrast(
        &self,
        cases: &[Case],
        usual: &ByCause,
        is_counted: &dyn Fn(ThreadIndex, &Step) -> bool,
    ) -> Option<Finding> {
        let (subject, mut account) = self.subject_of(cases);
        account
            .shares
            .retain(|share| is_counted(account.walks[share.walk as usize].member.thread, &share.step));
        let groups = groups(self, &account);
        let mut sums = ByCause::default();
        for group in &groups {
            sums.add(group.key.cause, group.nanos);
        }
        let excess = |(cause, nanos): (Cause, u64)| {
            (cause, nanos.saturating_sub(usual.of(cause) * cases.len() as u64))
        };
        let (cause, cost) = heaviest(sums.largest_first().into_iter().map(excess))?;
        let largest = groups.into_iter().find(|group| group.key.cause == cause)?;
        if cost == 0 || largest.key.doing == Doing::Unknown {
            return None;
        }
        Some(Candidate::new(self, &subject, &account, largest, cost, None).into_finding(self))
    }
}
