//! Decodes `prev_state`, the state in which a task leaves its CPU. The bits differ between kernel versions, so each
//! trace is read with a table of its own.

use crate::event::{ThreadState, WaitReason};

/// The meaning of each `prev_state` bit on one kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateTable {
    /// Each bit's mask, and the letter that the kernel prints for it, such as `S` or `D`.
    letters: Vec<(u64, u8)>,
    /// The mask that marks a preempted task, which the kernel prints as `R+`.
    preempted: u64,
}

impl StateTable {
    /// `letters` has the letter of each bit, from the lowest up. `preempted` is the mask of a preempted task.
    fn new(letters: &[u8], preempted: u64) -> StateTable {
        let bits = letters.iter().enumerate().map(|(bit, &letter)| (1 << bit, letter));
        StateTable { letters: bits.collect(), preempted }
    }

    /// The table for a kernel release such as `5.10.107-android13`.
    pub fn for_release(release: &str) -> StateTable {
        let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(str::parse::<u32>);
        let (Some(Ok(major)), Some(Ok(minor))) = (numbers.next(), numbers.next()) else {
            return StateTable::for_any_kernel();
        };
        match (major, minor) {
            version if version >= (4, 14) => StateTable::new(b"SDTtXZPI", 256),
            version if version >= (4, 8) => StateTable::new(b"SDTtZXxKWPN", 4096),
            version if version >= (4, 2) => StateTable::new(b"SDTtZXxKWPN", 2048),
            version if version >= (3, 9) => StateTable::new(b"SDTtZXxKWP", 1024),
            _ => StateTable::new(b"SDTtZXxW", 512),
        }
    }

    /// The table for a trace that does not name its kernel. It merges the versions' tables, whose bits hardly collide,
    /// since old kernels never use `K` alone, and `W` hardly ever. Only the value 64 is in doubt: it means dead (`x`) on old kernels
    /// and parked (`P`) on new ones, and is read as dead, which is far more common.
    pub fn for_any_kernel() -> StateTable {
        let no_preempted_bit = 0;
        StateTable {
            letters: [StateTable::new(b"SDTtXZxI", no_preempted_bit).letters, vec![(1024, b'N')]].concat(),
            // The preempted bit of every version in `for_release`.
            preempted: 256 | 512 | 1024 | 2048 | 4096,
        }
    }

    /// Builds the table from the `{ 0x01, "S" }` pairs in `sched_switch`'s print format. The preempted bit is the
    /// number that the format tests before `? "+"`, or else the bit above the highest letter.
    pub fn from_print_format(format: &str) -> Option<StateTable> {
        let pair = |text: &str| {
            let (number, name) = text.split_once('}')?.0.split_once(',')?;
            let &[b'"', letter, b'"'] = name.trim().as_bytes() else { return None };
            Some((parse_number(number.trim())?, letter))
        };
        let letters: Vec<(u64, u8)> = format.split('{').skip(1).filter_map(pair).collect();
        let next_bit = letters.iter().map(|&(bit, _)| bit).max()?.wrapping_shl(1);
        let literal = format
            .split_once("? \"+\"")
            .and_then(|(before, _)| parse_number(before.rsplit('&').next()?.trim()));
        Some(StateTable { letters, preempted: literal.unwrap_or(next_bit) })
    }

    #[inline]
    pub fn decode(&self, bits: u64) -> ThreadState {
        // On every kernel, 0 is `TASK_RUNNING` and 1 is `TASK_INTERRUPTIBLE`.
        match bits {
            0 => ThreadState::Runnable,
            1 => ThreadState::Waiting(WaitReason::SLEEP),
            _ => self.decode_rare(bits),
        }
    }

    fn decode_rare(&self, bits: u64) -> ThreadState {
        let has = |wanted: u8| self.letters.iter().any(|&(bit, letter)| letter == wanted && bits & bit != 0);
        // A preempted bit means runnable, unless the state reads as `D` with `N`: the bit that is `N` on one kernel is
        // the preempted bit on another, and `N` only comes with `D`.
        if bits & self.preempted != 0 && !(has(b'D') && has(b'N')) {
            return ThreadState::Runnable;
        }
        from_letters(has).unwrap_or(ThreadState::Waiting(WaitReason::raw_bits(bits)))
    }

    /// Parses a state as text traces print it: `S`, `D|K`, `R+`, or a number.
    pub fn parse(&self, text: &[u8]) -> Option<ThreadState> {
        match text {
            b"R" | [.., b'+'] => Some(ThreadState::Runnable),
            [b'0'..=b'9', ..] => Some(self.decode(parse_number(str::from_utf8(text).ok()?)?)),
            // libtraceevent's plugin prints an idle kernel thread's `I` as `W`.
            b"W" => Some(ThreadState::Waiting(WaitReason::IDLE_KERNEL_THREAD)),
            [] => None,
            _ => from_letters(|letter| text.contains(&letter))
                .or(Some(ThreadState::Waiting(WaitReason::BLOCKED))),
        }
    }
}

/// The state of a task that is not runnable. `has` says whether its state includes a letter.
fn from_letters(has: impl Fn(u8) -> bool) -> Option<ThreadState> {
    if !has(b'S') && [b'X', b'Z', b'x'].into_iter().any(&has) {
        return Some(ThreadState::Dead);
    }
    // The first row whose letters are all present wins.
    const REASONS: [(&[u8], WaitReason); 8] = [
        (b"S", WaitReason::SLEEP),
        (b"DN", WaitReason::IDLE_KERNEL_THREAD),
        (b"D", WaitReason::UNINTERRUPTIBLE),
        (b"T", WaitReason::STOPPED),
        (b"t", WaitReason::TRACED),
        (b"P", WaitReason::PARKED),
        (b"I", WaitReason::IDLE_KERNEL_THREAD),
        // An old kernel's "waking": the wake-up is under way on another CPU.
        (b"W", WaitReason::BLOCKED),
    ];
    let (_, reason) = REASONS.iter().find(|(letters, _)| letters.iter().all(|&letter| has(letter)))?;
    Some(ThreadState::Waiting(*reason))
}

/// Parses a decimal number, or a hexadecimal one after `0x`.
pub fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}
