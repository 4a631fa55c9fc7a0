use super::{WAYS, installed, line_of};
use crate::harness::{File, expect};

fn pythons() -> [String; 3] {
    [installed("python-3.8/bin/python3"), "/usr/bin/python3".to_owned(), installed("python-3.13/bin/python3")]
}

#[test]
#[ignore = "needs perf_event_open and .ci/runtimes"]
fn two_threads_wait_for_the_gil_under_their_own_names() {
    let file = File::with_program("work.py");
    for python in pythons() {
        for way in WAYS {
            file.script(&format!("{way} runlane record --force -o trace -- {python} work.py threads"));
            let words = ["hash_rows (work.py:", "GIL held by hasher-with-a-long-name-", "use processes"];
            file.assert_finding(&format!("{python} {way}"), "lock", &words);
        }
    }
}

#[test]
#[ignore = "needs perf_event_open and .ci/runtimes"]
fn children_of_fork_have_frames_too() {
    let file = File::with_program("work.py");
    for python in pythons() {
        file.script(&format!("runlane record --force -o trace -- {python} work.py processes"));
        assert!(file.share_with("cpu", "hash_rows") > 0.7, "{python}");
    }
}

#[test]
#[ignore = "needs perf_event_open and .ci/runtimes"]
fn a_running_python_is_attached_to_and_left_as_it_was() {
    let file = File::with_program("work.py");
    for python in pythons() {
        for way in WAYS {
            let (state, _) = file.script(&format!(
                "{python} work.py sleep & until grep -qE 'nanosleep|select|poll_sched' /proc/$!/wchan; do sleep 0.05; done
                {way} runlane record --force -o trace -p $! --for 300ms; grep -E 'State|TracerPid' /proc/$!/status; kill $!"
            ));
            assert!(state.contains("sleeping") && state.contains("TracerPid:\t0"), "{state}");
            let frames = file.rows("stacks trace --of off-cpu").remove(0)["frames"].clone();
            let own = frames.as_array().unwrap().iter().find(|frame| frame["function"] == "await_orders");
            assert_eq!(
                own.map(|own| &own["line"]),
                Some(&line_of("work.py", "time.sleep").into()),
                "{python} {way}: {frames}"
            );
            assert_eq!(frames[0]["module"], "libc.so.6");
            assert!(!frames.to_string().contains("PyEval"), "{frames}");
        }
    }
}

#[test]
#[ignore = "needs perf_event_open and .ci/runtimes"]
fn no_function_is_shown_under_a_caller_that_never_calls_it() {
    let file = File::with_program("work.py");
    for python in pythons() {
        file.script(&format!("container runlane record --force -o trace -- {python} work.py tiny"));
        // Frames that were dropped leave one in brackets.
        let calls = ["left;right_leaf", "right;left_leaf", "left;(", "right;("];
        let impossible: f64 = calls.iter().map(|call| file.share_with("cpu", call)).sum();
        assert!(impossible == 0.0 && file.share_with("cpu", "_leaf") > 0.0, "{python}: {impossible}");
    }
}

#[test]
#[ignore = "needs perf_event_open and .ci/runtimes"]
fn a_generator_keeps_its_caller_and_its_share() {
    let file = File::with_program("work.py");
    for python in pythons() {
        file.script(&format!("container runlane record --force -o trace -- {python} work.py generator"));
        // The generator and its consumer do the same arithmetic.
        let share = file.share_with("cpu", ";numbers");
        assert!(
            share == file.share_with("cpu", "numbers") && (0.25..0.75).contains(&share),
            "{python}: {share}"
        );
    }
}

#[test]
#[ignore = "needs perf_event_open and .ci/runtimes"]
fn frames_are_ordinary_frames_everywhere() {
    let file = File::with_program("work.py");
    // Native frames are kept where a call lasts from one look to the next.
    file.script("runlane record -o trace -- python3 work.py pack");
    assert!(file.share_with("cpu", "pack_rows;deflate") > 0.3);
    file.script("runlane record --force -o trace -- python3 work.py shares");
    let (events, _) = file.script("perf script -i trace");
    assert!(events.contains("function=hash_rows"));
    for output in ["cut", "cut.pftrace"] {
        file.ok(&format!("export trace --from 200ms --to 500ms -o {output}"), &[]);
        let cut = File::copy_of(&file.beside(output));
        assert!(cut.share_with("cpu", "<module>;shares;") > 0.9, "{output}");
        assert!(cut.own_finding()["summary"].as_str().unwrap().contains("(work.py:"), "{output}");
    }
    expect(&mut file.viewer((140, 40)), "Esc F f hash_rows Enter C", &["def hash_rows"]);

    // The window drops the records that defined the frames.
    file.script("runlane record --force -o trace --keep 300ms -- python3 work.py shares");
    assert!(file.share_with("cpu", "<module>;shares;") > 0.8);
}
