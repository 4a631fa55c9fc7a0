//! Lists thread exits with names: `cargo run --example thread_exits TRACE`
//!
//! Windows may name a thread or its process only at the end of a trace, so exits are read in a second pass.

use std::cell::RefCell;
use std::collections::HashMap;

use runlane::{ConsumerSchedule, Pid, Tid, Trace};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let trace = Trace::open(std::env::args().nth(1).ok_or("usage: thread_exits TRACE")?)?;
    let zero = trace.time_zero()?;
    // The last name seen for each id. A reused id gets the name of its latest owner.
    let threads: RefCell<HashMap<Tid, String>> = RefCell::default();
    let processes: RefCell<HashMap<Pid, String>> = RefCell::default();

    let mut stream = trace.stream();
    stream.use_thread_info_events(|thread| {
        if let Some(name) = &thread.name {
            threads.borrow_mut().insert(thread.tid, name.clone());
        }
    });
    stream.use_process_events(|process| {
        if let Some(name) = &process.name {
            processes.borrow_mut().insert(process.pid, name.clone());
        }
    });
    stream.use_thread_exit_events_in(ConsumerSchedule::SecondPass, |exit| {
        let thread = threads.borrow().get(&exit.tid).cloned().unwrap_or_default();
        let process = exit.pid.and_then(|pid| processes.borrow().get(&pid).cloned()).unwrap_or_default();
        println!("{:>14} ns  thread {} {thread:?} of {process:?}", exit.time - zero, exit.tid);
    });
    for problem in stream.process()?.problems {
        eprintln!("warning: {:?}", problem.message);
    }
    Ok(())
}
