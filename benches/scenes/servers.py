"""Plays the scenes of a whole machine, as root in an emulated guest."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from grading import Truth, Verdict, grade_trace
from programs import PROJECT

SCENES = PROJECT / "tests/scenes/servers"
TRUTHS: dict[str, Truth] = json.loads((SCENES / "truth.json").read_text())
HEALTHY: Truth = {"healthy": True, "must_not": []}


def run_in_guest(runlane: Path, out: Path, names: list[str], is_fixed: bool = False) -> None:
    """Each job leaves its output as NAME.log in `out`, and its recording as NAME.data."""
    command = [Path(__file__).with_name("guest"), PROJECT / "target/guest/kernel", SCENES / "jobs", runlane, out]
    variables = os.environ | ({"FIXED": "1"} if is_fixed else {})
    subprocess.run([*command, *names], env=variables, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False)


def log_of(folder: Path, name: str) -> str:
    """Empty if the guest did not get as far as this job."""
    path = folder / f"{name}.log"
    return path.read_text() if path.exists() else ""


def grade(runlane: Path, trace: Path, name: str) -> Verdict:
    truth = TRUTHS[name]
    # Only the scene's log knows the pid of the session that holds the lock.
    if holder := re.search(r"holder backend pid\|(\d+)", log_of(trace.parent, name)):
        truth = truth | {"must_name": [pattern.replace("{holder}", holder[1]) for pattern in truth["must_name"]]}
    return grade_trace(runlane, trace, truth)


def measured_gain(slow: Path, fixed: Path, name: str) -> float | None:
    """The seconds by which the fix shortens all the requests of the scene's client."""
    slow_client, fixed_client = (
        re.search(r"^client: (\d+) requests, mean ([\d.]+) ms", log_of(folder, name), re.MULTILINE)
        for folder in (slow, fixed)
    )
    if not slow_client or not fixed_client:
        return None
    return int(slow_client[1]) * (float(slow_client[2]) - float(fixed_client[2])) / 1000
