"""`endcap doctor` and `endcap init`."""

import json
from collections.abc import Callable
from typing import Any

from endcap.cli import output
from endcap.cli.options import Data, Json, open_store
from endcap.errors import EndcapError, InvalidInput, NotReady


def doctor(data: Data = None, as_json: Json = False) -> None:
    """Check the settings, the store, the published models, Redis, keys and certificates."""
    store, settings = open_store(data)
    from endcap.cli import private_redis
    from endcap.compute.kernels import thread_count
    from endcap.runtime import access
    from endcap.runtime.broker import Broker
    from endcap.runtime.settings import NO_REDIS, settings_file
    from endcap.store import live
    from endcap.store.stream import EventStream

    def models() -> str:
        for alias in (aliases := store.promotions.aliases()):
            store.versions.verify(store.promoted(alias))
        return f"checksums match for {', '.join(aliases)}" if aliases else "none yet: run `endcap train`"

    def redis() -> str:
        if not settings.redis_url:
            return f"`endcap up` will start {program}" if (program := private_redis.program()) else f"none: {NO_REDIS}"
        EventStream(live.connect(settings.redis_url), live.Keys(settings.tenant)).check()
        Broker.at(settings.broker)
        with live.reachable():
            live.connect(settings.broker).ping()
        return "reachable and durable"

    checks: dict[str, Callable[[], str]] = {
        "settings": lambda: str(settings_file()) if settings_file().is_file() else "the defaults and the environment",
        "threads": lambda: str(thread_count()),
        "store": lambda: f"{store.url} has {store.lake.counts().events:,} events",
        "models": models,
        "redis": redis,
        "access": lambda: access.check(settings),
    }
    results = {name: _outcome(check) for name, check in checks.items()}
    if as_json:
        output.emit({name: {"ok": ok, "detail": detail} for name, (ok, detail) in results.items()})
    else:
        output.table(["", "", ""], [("ok" if ok else "FAIL", name, detail) for name, (ok, detail) in results.items()])
    if failed := [name for name, (ok, _) in results.items() if not ok]:
        raise NotReady(f"these checks failed: {', '.join(failed)}")


def init() -> None:
    """Write endcap.toml, with every setting explained and at its default."""
    from endcap.runtime.settings import Settings, settings_file

    lines = ["# Endcap's settings. An environment variable such as ENDCAP_REDIS_URL overrides the one of its name."]
    usual = Settings.model_construct().model_dump(mode="json", exclude_none=True)
    for name, field in Settings.model_fields.items():
        lines += ["", f"# {field.description}", f"# {name} = {_toml(usual[name])}"]
    try:
        with settings_file().open("x", encoding="utf-8") as file:
            file.write("\n".join(lines) + "\n")
    except OSError as error:
        raise InvalidInput(f"cannot create {settings_file()}: {error.strerror}") from None
    print(f"Wrote {settings_file()}.")


def _outcome(check: Callable[[], str]) -> tuple[bool, str]:
    try:
        return True, check()
    except EndcapError as error:
        return False, str(error)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(inner)}" for key, inner in value.items()) + " }"
    return json.dumps(value)
