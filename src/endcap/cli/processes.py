"""Child processes that do not outlive this one."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

_PR_SET_PDEATHSIG = 1


@dataclass
class Process:
    command: list[str]
    environment: Mapping[str, str] = field(default_factory=dict)
    child: subprocess.Popen[bytes] = field(init=False)

    def __post_init__(self) -> None:
        self.start()

    def start(self) -> None:
        """In its own session, so that Ctrl-C reaches only the parent, which stops its children in order."""
        self.child = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, *self.command],
            env={**os.environ, **self.environment},
            stdin=subprocess.DEVNULL,
            stdout=2,
            start_new_session=True,
        )

    @property
    def running(self) -> bool:
        return self.child.poll() is None


def stop(processes: Iterable[Process], seconds: float = 25) -> None:
    children = [process.child for process in processes]
    for child in children:
        child.terminate()
    for child in children:
        try:
            child.wait(seconds)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()


if __name__ == "__main__":  # the child's first step: have Linux stop it if the parent is killed outright
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    os.execv(sys.argv[1], sys.argv[1:])
