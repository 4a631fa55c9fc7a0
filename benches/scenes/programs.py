"""Builds and plays the scenes that are one command. They always run as an ordinary user."""

import contextlib
import glob
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from grading import Truth, Verdict, grade_trace

PROJECT = Path(__file__).resolve().parents[2]
PATH = os.pathsep.join([*glob.glob("/usr/lib/postgresql/*/bin"), "/usr/bin", "/bin"])
NOBODY = "65534"
AS_USER = ["setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"] if os.getuid() == 0 else []
# The scene is timed within its recorder, so that the recorder's own start and finish do not count as its cost.
TIMED_RUN = ["bash", "-c", "echo $EPOCHREALTIME >began; ./run; echo $EPOCHREALTIME >ended"]
# strace can slow a scene a hundredfold.
MAX_SECONDS = 20


@dataclass
class Timing:
    # None if the scene did not end, as a deadlock does not.
    seconds: float | None
    # From the scene's end until the recorder had printed its findings and exited.
    seconds_to_answer: float | None


class Stage:
    """A folder that an ordinary user can enter, with runlane and the built scenes."""

    def __init__(self, folder: Path, runlane: Path) -> None:
        folder.chmod(0o777)
        self.folder = folder
        self.runlane = Path(shutil.copy(runlane, folder / "runlane"))
        # `container` runs a command with perf_event_open forbidden, as Docker does.
        for name in "container", "waits":
            source = PROJECT / f"tests/fixtures/recording/{name}.c"
            subprocess.run(["cc", "-O1", "-pthread", source, "-o", folder / name], check=True)

    def recorder(self, trace: Path, flags: list[str], has_perf: bool) -> list[str]:
        """The words that go before a command to record it."""
        words = [str(self.runlane), "record", "--no-view", "--force", "-o", str(trace), *flags, "--"]
        return words if has_perf else [str(self.folder / "container"), *words]


@contextlib.contextmanager
def started(command: list[str], folder: Path, is_fixed: bool = False) -> Iterator[subprocess.Popen[bytes]]:
    variables = {"PATH": PATH, "HOME": str(folder), "LANG": "C.UTF-8"} | ({"FIXED": "1"} if is_fixed else {})
    none = subprocess.DEVNULL
    child = subprocess.Popen(
        [*AS_USER, *command], cwd=folder, env=variables, stdin=none, stdout=none, stderr=none, start_new_session=True
    )
    try:
        yield child
    finally:
        # A scene's server may be in a process group of its own, and would keep its port from the next play.
        for signal in "-INT", "-KILL":
            subprocess.run(["pkill", signal, "--session", str(child.pid)], check=False)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(timeout=0.3)


class Scene:
    def __init__(self, source: Path, stage: Stage) -> None:
        self.name = source.name
        self.truth: Truth = json.loads((source / "truth.json").read_text())
        self.stage = stage
        self.trace = stage.folder / f"{self.name}.data"
        self.built = stage.folder / self.name
        variables = os.environ | {"PATH": PATH + os.pathsep + os.environ["PATH"]}
        if missing := [name for name in self.truth["needs"] if not shutil.which(name, path=variables["PATH"])]:
            sys.exit(f"{self.name} needs {', '.join(missing)}; .ci/tools and .ci/servers install what scenes need")
        shutil.copytree(source, self.built)
        if (self.built / "prepare").exists():
            subprocess.run(["./prepare"], cwd=self.built, env=variables, stdout=sys.stderr, check=True)

    def run(self, wrapper: list[str], is_fixed: bool = False) -> Timing:
        """Runs the scene in a fresh copy, which is gone afterwards, so that a recording must explain itself."""
        with tempfile.TemporaryDirectory(dir=self.stage.folder) as path, contextlib.ExitStack() as children:
            folder = Path(path)
            subprocess.run(["cp", "-a", f"{self.built}/.", folder], check=True)
            if AS_USER:
                subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", folder], check=True)
            deadline = time.monotonic() + MAX_SECONDS
            if (folder / "outside").exists():
                children.enter_context(started(["./outside"], folder, is_fixed))
                while not (folder / "ready").exists() and time.monotonic() < deadline:
                    time.sleep(0.02)
            scene = children.enter_context(started([*wrapper, *TIMED_RUN], folder, is_fixed))
            with contextlib.suppress(subprocess.TimeoutExpired):
                scene.wait(timeout=MAX_SECONDS)
            if not (folder / "ended").exists():
                return Timing(None, None)
            began, ended = (float((folder / name).read_text()) for name in ("began", "ended"))
            return Timing(ended - began, time.time() - ended)

    def play(self, has_perf: bool) -> tuple[Verdict, Timing]:
        self.trace.unlink(missing_ok=True)
        timing = self.run(self.stage.recorder(self.trace, self.truth["record_args"], has_perf))
        return grade_trace(self.stage.runlane, self.trace, self.truth), timing

    def has_an_end(self) -> bool:
        """A scene that hangs asks to be recorded for a fixed time."""
        return not self.truth["record_args"]
