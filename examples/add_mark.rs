//! Saves a mark into a trace: `cargo run --example add_mark TRACE MILLISECONDS TEXT`

use runlane::{MarkError, Trace};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [path, milliseconds, text] = args.as_slice() else {
        return Err("usage: add_mark TRACE MILLISECONDS TEXT".into());
    };
    let trace = Trace::open(path)?;
    let time = trace.time_zero()? + milliseconds.parse::<u64>()?.saturating_mul(1_000_000);
    match trace.comment_mark_at(time, None, text) {
        Ok(mark) => println!("saved mark {}", mark.id.unwrap_or_default()),
        Err(MarkError::OutsideRecording { end_ns, .. }) => {
            return Err(format!("the trace ends at {} ms", end_ns / 1_000_000).into());
        }
        Err(error) => return Err(error.to_string().into()),
    }
    Ok(())
}
