import re
from pathlib import Path

import pytest

from endcap.errors import InvalidInput
from endcap.runtime import ports
from endcap.runtime.settings import Settings, load
from tests.support import endcap

FILE = Path("endcap.toml")


def test_flags_override_the_environment_which_overrides_the_file(monkeypatch):
    FILE.write_text('data = "file"\ntenant = "file"\ntrials = 7\n[weights]\nLike = 3\n')
    monkeypatch.setenv("ENDCAP_DATA", "environment")
    monkeypatch.setenv("ENDCAP_TENANT", "environment")
    settings = load(data="flag")
    assert (settings.data, settings.tenant, settings.trials) == ("flag", "environment", 7)
    assert (settings.weights["like"], settings.weights["purchase"]) == (3, 1)


def test_the_file_that_init_writes_holds_the_defaults_and_is_never_overwritten():
    defaults = load()
    assert endcap("init").code == 0
    FILE.write_text(re.sub(r"^# (\w+ = )", r"\1", FILE.read_text(), flags=re.MULTILINE))
    assert (load().model_dump(), load().model_fields_set) == (defaults.model_dump(), set(Settings.model_fields))
    assert "exists" in endcap("init").err


def test_a_file_saved_with_a_byte_order_mark_is_read():
    FILE.write_bytes("trials = 7\r\n".encode("utf-8-sig"))
    assert load().trials == 7


def test_the_docs_list_every_setting():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    assert set(re.findall(r"^\| `(\w+)` \|", page, flags=re.MULTILINE)) == set(Settings.model_fields)


@pytest.mark.parametrize(
    ("content", "naming"), [("trails = 3", "trails is unknown"), ("trials = 0", "trials"), ("=", "line 1")]
)
def test_a_mistake_in_the_file_is_named(content, naming):
    FILE.write_text(content)
    with pytest.raises(InvalidInput, match=naming):
        load()


def test_listening_beyond_loopback_must_be_allowed_by_name():
    with pytest.raises(InvalidInput, match="allow_unauthenticated"):
        ports.check(Settings(host="0.0.0.0"), [])
    assert ports.check(Settings(host="0.0.0.0", allow_unauthenticated=True), []) == []
