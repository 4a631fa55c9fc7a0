//! What recording costs, beside `perf record`: as an ordinary user here, and as root in the emulated guest.

use std::path::Path;
use std::process::Command;

use crate::{RUNLANE, percentile};

const JOB: &str = "benches/scale/record-job.sh";
const AS_ORDINARY_USER: &str = r#"chmod a+rwx . && export HOME=$PWD PATH=$PWD:/usr/bin:/bin
    [ "$(id -u)" != 0 ] || lower='setpriv --reuid 65534 --regid 65534 --clear-groups'
    $lower sh job"#;
const TICKS_IN_A_SECOND: f64 = 100.0;

/// The lines that start with these words, as columns of numbers.
fn columns(figures: &str, start: &str) -> [Vec<f64>; 3] {
    let rows = || figures.lines().filter_map(|line| line.strip_prefix(start));
    let number = |row: &str, place: usize| row.split_whitespace().nth(place).unwrap().parse().unwrap();
    [0, 1, 2].map(|place| rows().map(|row| number(row, place)).collect())
}

fn print_workload(figures: &str, workload: &str, who: &str) {
    let [none, perf, ours] = ["none", "perf", "runlane"].map(|recorder| {
        columns(figures, &format!("{workload} {recorder} ")).map(|column| percentile(column, 50))
    });
    let cell =
        |[seconds, lost, bytes]: [f64; 3]| format!("{seconds:.2} s, {lost} lost, {:.1} MB", bytes / 1e6);
    println!("| {workload}, {who} | {:.2} s | {} | {} |", none[0], cell(ours), cell(perf));
}

fn print_flight(figures: &str, who: &str) {
    let [seconds, ticks, kilobytes] = columns(figures, "flight ");
    let growth = |column: &[f64]| column[column.len() - 1] - column[0];
    let share = 100.0 * growth(&ticks) / TICKS_IN_A_SECOND / growth(&seconds);
    let megabytes: Vec<String> = kilobytes.iter().map(|size| format!("{:.1}", size * 1024.0 / 1e6)).collect();
    println!(
        "\nAn idle flight recorder, {who}: {share:.2}% of a CPU; MB after each window: {}",
        megabytes.join(" ")
    );
}

fn print_live(figures: &str) {
    let [seconds, ticks, _] = columns(figures, "live ");
    let share =
        |at: usize| 100.0 * (ticks[at] - ticks[at - 1]) / TICKS_IN_A_SECOND / (seconds[at] - seconds[at - 1]);
    let shares: Vec<String> = (1..seconds.len()).map(|at| format!("{:.0}%", share(at))).collect();
    println!("\n`-a --live` in the guest, of a CPU in each half minute: {}", shares.join(" "));
}

fn figures_of(prepare: impl Fn(&Path) -> Command) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(RUNLANE, folder.path().join("runlane")).unwrap();
    std::fs::copy(JOB, folder.path().join("job")).unwrap();
    let output = prepare(folder.path()).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    std::fs::read_to_string(folder.path().join("figures")).unwrap()
}

pub fn measure() {
    let here = figures_of(|folder| {
        let mut shell = Command::new("sh");
        shell.args(["-c", AS_ORDINARY_USER]).current_dir(folder);
        shell
    });
    let in_guest = std::env::var_os("GUEST").map(|script| {
        figures_of(|folder| {
            let mut shell = Command::new("sh");
            shell
                .env("LIMIT", "540")
                .arg(&script)
                .args(["target/guest/kernel", "target/guest/busybox/bin/busybox", JOB])
                .arg(folder);
            shell
        })
    });
    println!("| Workload | Alone | runlane | perf |\n|---|--:|--:|--:|");
    print_workload(&here, "pipe", "unprivileged");
    print_workload(&here, "build", "unprivileged");
    in_guest.iter().for_each(|figures| print_workload(figures, "pipe", "`-a` in the guest"));
    print_flight(&here, "unprivileged");
    in_guest.iter().for_each(|figures| print_flight(figures, "`-a` in the guest"));
    in_guest.iter().for_each(|figures| print_live(figures));
    println!();
}
