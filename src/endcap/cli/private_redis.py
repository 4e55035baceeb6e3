"""A Redis for one deployment on one machine, which only this user can reach."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import redis
from filelock import FileLock, Timeout

from endcap import defaults
from endcap.cli.processes import Process, stop
from endcap.errors import NotReady, Unavailable
from endcap.runtime.settings import Settings
from endcap.store import live
from endcap.store.location import Location

_ADDRESS = "url"


def program() -> str | None:
    return shutil.which("valkey-server") or shutil.which("redis-server")


def folder_of(settings: Settings) -> Path:
    """Each store has its own, so that undrained events cannot end up in another."""
    local = Location(settings.data).folder or Path(defaults.DATA, quote(settings.data.rstrip("/"), safe=""))
    return local / "_redis"  # it serves all the tenants, and none can have this name


@contextmanager
def of_store(settings: Settings) -> Iterator[str]:
    """The URL of the one that `endcap up` runs for this store, started for the while if it is not running, or ""."""
    folder = folder_of(settings)
    if not (folder / _ADDRESS).exists():
        yield ""
    elif _answers(url := (folder / _ADDRESS).read_text()):
        yield url
    elif command := program():
        with private_redis(command, folder) as (url, _):
            yield url
    else:
        raise NotReady(f"{folder} holds events that only Redis can read: put valkey-server or redis-server on PATH")


@contextmanager
def private_redis(command: str, folder: Path) -> Iterator[tuple[str, Process]]:
    """Its URL and process. It keeps its log in `folder`, so undrained events outlast a restart."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / "lock").acquire(blocking=False)
    except Timeout:
        raise NotReady(f"another `endcap up` is using {folder}: stop it first") from None
    except OSError as error:
        raise Unavailable(f"cannot write {folder}: {error.strerror}") from None
    with lock, tempfile.TemporaryDirectory(prefix="endcap-") as private:
        socket, log = Path(private, "redis.sock"), folder.absolute() / "redis.log"
        options = {"port": 0, "unixsocket": socket, "dir": folder.absolute(), "logfile": log, "loglevel": "warning"}
        options |= {"appendonly": "yes", "appendfsync": "always", "save": ""}
        process = Process([command, *(part for name, value in options.items() for part in (f"--{name}", str(value)))])
        try:
            while not _answers(f"unix://{socket}"):
                if not process.running:
                    raise NotReady(f"{command} did not start: see {log}")
                time.sleep(0.02)
            (folder / _ADDRESS).write_text(f"unix://{socket}")
            yield f"unix://{socket}", process
        finally:
            stop([process])


def _answers(url: str) -> bool:
    try:
        with live.connect(url) as client:
            return bool(client.ping())
    except redis.RedisError:
        return False
