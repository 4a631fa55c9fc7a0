//! Following wake-ups from lane to lane.

use std::sync::Arc;

use crate::analysis::chain::{self, Chain, Woken};
use crate::base::monitor::Monitor;
use crate::event::{MAX_MARK_CHARS, ThreadIndex};
use crate::report::{explain, info, units};
use crate::timeline::Timeline;
use crate::ui::jobs::Job;
use crate::ui::viewer::{ChainUse, Errand, Panel, Purpose, Viewer};

impl Viewer {
    fn search_wake_ups(
        &mut self,
        timeline: &Timeline,
        search: impl FnOnce(&Timeline, ThreadIndex, &Monitor) -> Errand + Send + 'static,
    ) {
        let advice = self.trace.as_ref().and_then(|trace| info::missing_wake_ups(trace, timeline));
        match (self.lanes.thread(), advice) {
            (None, _) => self.say("Move to a thread's lane to follow its wake-ups."),
            (_, Some(advice)) => self.say(advice),
            (Some(thread), None) => {
                let shared = Arc::clone(&self.timeline);
                self.errand =
                    Some(Job::spawn(&self.wake, move |monitor| search(&shared.read(), thread, monitor)));
            }
        }
    }

    pub(super) fn find_waker(&mut self, timeline: &Timeline) {
        let cursor = self.cursor;
        self.search_wake_ups(timeline, move |timeline, thread, _| {
            Errand::Waker(chain::wake_around(timeline, thread, cursor))
        });
    }

    pub(super) fn find_woken(&mut self, timeline: &Timeline) {
        if self.is_loading() {
            return self.say("That search waits until the trace has loaded.");
        }
        let cursor = self.cursor;
        self.search_wake_ups(timeline, move |timeline, thread, monitor| {
            Errand::Woken(chain::next_woken(timeline, thread, cursor, monitor))
        });
    }

    /// Pinning and marking take the chain on screen, if there is one.
    pub(super) fn find_chain(&mut self, timeline: &Timeline, purpose: ChainUse) {
        if let Some(chain) = self
            .chain
            .clone()
            .filter(|chain| purpose != ChainUse::Show && self.links.first() == Some(&chain.first))
        {
            return self.use_chain(timeline, chain, purpose);
        }
        let cursor = self.cursor;
        self.search_wake_ups(timeline, move |timeline, thread, _| {
            Errand::Chain(
                chain::wake_around(timeline, thread, cursor).map(|woken| chain::follow(timeline, woken)),
                purpose,
            )
        });
    }

    pub(super) fn finish_errand(&mut self, timeline: &Timeline, errand: Errand) {
        match errand {
            Errand::Waker(Some(woken)) => {
                self.follow_link(timeline, woken, woken.wake.waker.thread().unwrap_or(woken.thread))
            }
            Errand::Woken(Some(woken)) => self.follow_link(timeline, woken, woken.thread),
            Errand::Chain(Some(chain), purpose) => self.use_chain(timeline, chain, purpose),
            Errand::Waker(None) | Errand::Chain(None, _) => self
                .say("The trace shows no wake-up of this thread here. The . key steps to its next stretch."),
            Errand::Woken(None) => self.say("This thread wakes no other from here on."),
            Errand::Exported(result) => self.finish_export(result),
        }
    }

    fn follow_link(&mut self, timeline: &Timeline, woken: Woken, to: ThreadIndex) {
        self.jump(timeline, to, woken.wake.time);
        if !self.links.contains(&woken) {
            self.links.push(woken);
        }
        let at = units::instant(timeline.clock.since_zero(woken.wake.time));
        self.say(format!(
            "At {at}, {} is woken {}. Backspace goes back.",
            explain::thread(timeline, woken.thread),
            explain::waker(timeline, woken.wake.waker)
        ));
    }

    fn use_chain(&mut self, timeline: &Timeline, chain: Chain, purpose: ChainUse) {
        if self.links.first() != Some(&chain.first) || purpose == ChainUse::Show {
            self.remember_place();
            self.links =
                [chain.first].into_iter().chain(chain.hops.iter().filter_map(|hop| hop.got)).collect();
            self.view.frame(chain.span(), 85);
            self.move_cursor(chain.first.wake.time);
        }
        match purpose {
            ChainUse::Show => {}
            ChainUse::Pin => {
                // Wakers above the woken, so that the chain reads downwards in time.
                for thread in chain.threads().filter(|&thread| timeline.has_lane(thread)) {
                    self.lanes.pins.retain(|&pinned| pinned != thread);
                    self.lanes.pins.insert(0, thread);
                }
                self.lanes.regroup(timeline);
                self.lanes.scroll = 0;
                self.lanes.show_thread(timeline, chain.first.thread);
            }
            ChainUse::Mark => {
                let text = format!(
                    "waited {}: {} ({})",
                    units::duration(chain.wait().nanos()),
                    explain::chain_in_brief(timeline, &chain),
                    chain.end.name()
                );
                self.ask(
                    Purpose::NewMark(self.new_mark(chain.span())),
                    &text.chars().take(MAX_MARK_CHARS).collect::<String>(),
                );
            }
        }
        self.chain = Some(chain);
        self.show_panel(Panel::Chain);
    }
}
