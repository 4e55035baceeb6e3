"""The examples in the docs run as they are written."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from endcap.cli.deployment import deployed
from endcap.errors import NotReady
from endcap.runtime import ports
from endcap.runtime.settings import Settings
from tests.support import endcap, publish

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def run_script(script, port):
    """What it prints, against the services of `endcap up --port PORT`."""
    moved = re.sub(r"5005[1-5]", lambda found: str(port + int(found[0]) - 50051), script)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.check_output(["sh", "-ec", moved], text=True, env=os.environ | {"PATH": path})


def five_free_ports():
    for port in range(21_000 + os.getpid() % 1_000 * 5, 30_000, 5):  # apart from any other run of the tests
        try:
            return ports.check(Settings(), range(port, port + 5))[0]
        except NotReady:
            continue
    raise AssertionError("no five ports in a row are free")


@pytest.mark.slow
def test_the_api_examples_run(shop_store, capsys):
    port = five_free_ports()
    with deployed(Settings(data=shop_store.url, trials=3), port, shards=1) as deployment:
        deployment.wait_until_ready(120)
        exec(example("docs/api.md", "python"), {"port": port})
        printed = run_script(example("docs/api.md", "sh"), port)
        publish(shop_store, "neighbours", "popular")
        exec(example("docs/experiments.md", "python"), {"port": port})
    assert shop_store.experiments.get("summer").winner == "knn"
    assert capsys.readouterr().out.count("similar customers") == 5
    assert Path("model/manifest.json").is_file()
    assert (printed.count("score"), printed.count('"accepted": 1')) == (5, 1)


def test_the_example_redis_urls_are_valid():
    Path("endcap.toml").write_text(example("docs/redis.md", "toml"))
    assert Settings().redis_replicas == 1


def test_the_example_settings_are_valid():
    Path("endcap.toml").write_text(example("docs/settings.md", "toml"))
    assert Settings().weights["wishlist"] == 0.6


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(("page", "expected"), [("lifecycle", "by a rollback"), ("experiments", "100% varied")])
def test_the_examples_of_looking_after_models_run(shop_store, page, expected):
    Path("endcap.toml").write_text(f'data = "{shop_store.url}"\ntrials = 2\n' + example(f"docs/{page}.md", "toml"))
    publish(shop_store, model="popular")
    printed = ""
    for line in "".join(re.findall(r"```sh\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)).splitlines():
        outcome = endcap(*shlex.split(line, comments=True)[1:])
        assert outcome.code == line.endswith("# refused"), outcome.err
        printed += outcome.out
    assert expected in printed
