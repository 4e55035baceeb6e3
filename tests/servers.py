"""Real PostgreSQL, MySQL and S3 servers on loopback, each for the length of a `with` block."""

import asyncio
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from tests.support import until
from tools.programs import fetch

# The server is stopped when standard input closes, which also happens if the tests are killed.
_GUARDED = 'signal=$1; shift; "$@" & read _; kill -s "$signal" $!; wait'
_AS_ROOT = os.geteuid() == 0


@contextmanager
def postgres():
    """Yields the URL of an empty database."""
    (port,) = free_ports(1)
    with tempfile.TemporaryDirectory() as scratch:
        programs, user = program("initdb").parent, {}
        if _AS_ROOT:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            user = {"user": nobody.pw_uid, "group": nobody.pw_gid}
            programs = _within_reach(programs, Path(scratch))
            shutil.chown(scratch, **user)
        data = ["-D", f"{scratch}/data"]
        setup = [programs / "initdb", *data, "-U", "shop", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(setup, check=True, stdout=subprocess.DEVNULL, cwd=scratch, **user)
        command = [programs / "postgres", *data, "-F", "-h", "127.0.0.1", "-p", port, "-k", ""]
        url = f"postgresql+psycopg://shop:hush@127.0.0.1:{port}/postgres"
        with running(command, scratch, lambda: _execute(url, "SELECT 1"), stop="TERM", **user):
            yield url


@contextmanager
def mysql():
    """Yields the URL of an empty database."""
    (port,) = free_ports(1)
    with tempfile.TemporaryDirectory() as scratch:
        command = [program("mysqld"), "--no-defaults", f"--datadir={scratch}/data", *["--user=root"] * _AS_ROOT]
        command += ["--innodb-flush-method=nosync", "--innodb-redo-log-capacity=8M", "--skip-log-bin"]
        subprocess.run([*command, "--initialize-insecure"], check=True, capture_output=True)
        command += ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={scratch}/socket", "--mysqlx=OFF"]
        root = f"mysql+pymysql://root@127.0.0.1:{port}"
        with running(command, scratch, lambda: _execute(root, "CREATE DATABASE shop")):
            _execute(root, "CREATE USER shop IDENTIFIED BY 'hush'", "GRANT ALL ON shop.* TO shop")
            yield f"mysql+pymysql://shop:hush@127.0.0.1:{port}/shop"


@contextmanager
def s3(bucket):
    """Yields the environment variables that reach a server with this empty bucket."""
    flags = [f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(flags, free_ports(len(flags)), strict=True))
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['-s3.port']}",
        "AWS_ALLOW_HTTP": "true",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test-secret",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def prepare():
        # A folder under /buckets is a bucket, and a file shows that a volume is ready to take writes.
        folder = f"http://127.0.0.1:{ports['-filer.port']}/buckets/{bucket}/"
        for url, content, method in (
            (folder, None, "POST"),
            (f"{folder}a", b"a", "PUT"),
            (f"{folder}a", None, "DELETE"),
        ):
            direct.open(urllib.request.Request(url, content, method=method), timeout=20).close()
        socket.create_connection(("127.0.0.1", ports["-s3.port"])).close()

    with tempfile.TemporaryDirectory() as scratch:
        command = [program("weed"), "server", "-s3", f"-dir={scratch}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32", "-master.peers=none"]
        command += ["-volume.minFreeSpace=0", "-s3.port.iceberg=0", f"-s3.localSocket={scratch}/s3"]
        command += [f"-filer.localSocket={scratch}/filer", *(f"{flag}={port}" for flag, port in ports.items())]
        with running(command, scratch, prepare, env=variables | {"PATH": os.defpath, "HOME": scratch}):
            yield variables


@contextmanager
def running(command, folder, first_use, stop="KILL", **options):
    def ready():
        with suppress(OSError, sa.exc.OperationalError):
            first_use()
            return True
        return False

    log = Path(folder, "log")
    guarded = ["sh", "-c", _GUARDED, "sh", stop, *map(str, command)]
    with (
        log.open("w") as out,
        subprocess.Popen(guarded, stdin=subprocess.PIPE, stdout=out, stderr=out, cwd=folder, **options),
    ):
        try:
            until(ready, seconds=120)
        except AssertionError:
            raise AssertionError(f"{command[0]} did not start:\n{log.read_text()[-2000:]}") from None
        yield


def _execute(url, *statements):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def program(name):
    """The checkout's own if it has one, since that is the version that the tests know."""
    found = shutil.which(name, path=Path(__file__).parents[1] / ".tools/bin") or shutil.which(name)
    assert found, f"{name} is not installed: run `make install`"
    return Path(found).resolve()


def _within_reach(programs, scratch):
    """PostgreSQL's programs, installed once more if they are in a folder that only root may enter."""
    if all(folder.stat().st_mode & 0o001 for folder in programs.parents):
        return programs
    asyncio.run(fetch(["initdb"], scratch / "postgres"))
    return scratch / "postgres/bin"


def free_ports(count):
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
