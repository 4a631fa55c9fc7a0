"""Grades runlane's first finding against a scene's known cause. docs/accuracy.md has the rules in words."""

import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Truth = dict[str, Any]
Finding = dict[str, Any]

RIGHT = "right"
PARTIAL = "partial"
SILENT = "silent"
WRONG = "wrong"
GRADES = (RIGHT, PARTIAL, SILENT, WRONG)

# A longer finding is a dump, and would match anything.
MAX_CHARACTERS = 600
# An emulated guest stalls for less than this by itself.
HICCUP_NS = 250_000_000


@dataclass
class Verdict:
    grade: str
    detail: str
    # The seconds that the first finding says a fix could gain.
    foreseen_gain: float | None = None


def grade_trace(runlane: Path, trace: Path, truth: Truth) -> Verdict:
    """A recording that is missing or cannot be explained is a play too, and counts as silent."""
    command = [str(runlane), "explain", str(trace), "--no-cache", "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        return Verdict(SILENT, done.stderr.strip())
    findings = json.loads(done.stdout)["findings"]
    return grade_healthy(findings, truth) if truth["healthy"] else grade_slow(findings, truth)


def is_false(finding: Finding, truth: Truth) -> bool:
    return any(re.search(pattern, f"{finding['cause']} {finding['summary']}") for pattern in truth["must_not"])


def grade_healthy(findings: list[Finding], truth: Truth) -> Verdict:
    """A command's false alarms are listed in its truth. For a server, any long stall is one."""
    for finding in findings:
        is_alarm = is_false(finding, truth) if truth["must_not"] else finding["cost_ns"] >= HICCUP_NS
        if is_alarm:
            return Verdict(WRONG, finding["summary"])
    return Verdict(RIGHT, "")


def grade_slow(findings: list[Finding], truth: Truth) -> Verdict:
    if not findings:
        return Verdict(SILENT, "")
    first = findings[0]
    told = f"{first['summary']} {first['remedy'] or ''}"
    gain = None if first["gain_ns"] is None else first["gain_ns"] / 1e9
    if is_false(first, truth):
        return Verdict(WRONG, told, gain)
    lacking = [pattern for pattern in truth["must_name"] if not re.search(pattern, told)]
    if not re.search(truth["kind"], f"{first['cause']} {told}"):
        lacking.append(truth["kind"])
    if len(told) > MAX_CHARACTERS:
        lacking.append("brevity")
    return Verdict(PARTIAL, f"{told} LACKS {lacking}", gain) if lacking else Verdict(RIGHT, told, gain)
