"""Endcap as users install it: outside the checkout, with only its declared dependencies."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
ROOT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv")


def run(*command):
    outcome = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stderr
    return outcome.stdout


def install(requirement):
    run(UV, "venv", "--python", sys.executable, "venv")
    run(UV, "pip", "install", "--python", "venv", "--constraint", ROOT / "requirements.lock", requirement)
    return Path("venv/bin/endcap").absolute()


def test_the_wheel_imports_trains_exports_and_serves(small_shop):
    run(UV, "build", "--out-dir", "dist", ROOT)
    endcap = install(next(Path("dist").glob("*.whl")))
    small_shop[0].write_csv("events.csv")
    run(endcap, "import", "events", "events.csv")
    run(endcap, "train")
    run(endcap, "export", "--out", "lists.csv")
    with subprocess.Popen([endcap, "up", "--port=0", "--json"], stdout=subprocess.PIPE) as up:
        try:
            router = json.loads(up.stdout.readline())["router"]["address"]
            served = json.loads(run(endcap, "recommend", "--customer", "c1", "--server", router, "--json"))
        finally:
            up.send_signal(signal.SIGINT)
    exported = [line.split(",")[2] for line in Path("lists.csv").read_text().splitlines() if line.startswith("c1,")]
    assert [product["product_id"] for product in served["products"]] == exported != []
    assert ".[demo]" in subprocess.run([endcap, "demo"], capture_output=True, text=True).stderr


def test_the_demo_runs_from_a_git_url(tmp_path, monkeypatch):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    git = ["git", "--git-dir", tmp_path / "repository", "--work-tree", ROOT, *identity]
    run("git", "init", "--bare", "repository")
    run(*git, "add", "--", *(ROOT / name for name in ("pyproject.toml", "README.md", "LICENSE", "src", "services")))
    run(*git, "commit", "--message", "The working tree")
    endcap = install(f"endcap[demo] @ git+file://{tmp_path}/repository")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", os.fspath(scratch))
    printed = run(endcap, "demo")
    assert "better than best sellers" in printed
    assert re.search(r"Recommended.*\n +[A-Z][a-z]+", printed)
    assert re.search(r"median \d", printed)
    assert not list(scratch.glob("endcap-*"))
