"""Install the programs that are not on PATH from conda-forge into .tools, without root or conda."""

import asyncio
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from rattler import VirtualPackage, install, solve

PACKAGES = {
    "valkey-server": "valkey-server>=8",
    "grpcurl": "grpcurl",
    "npm": "nodejs>=20",
    "openssl": "openssl>=3",
    "initdb": "postgresql",
    "java": "openjdk=17",
    "mysqld": "mysql-server",
    "weed": "seaweedfs",
    "helm": "kubernetes-helm>=4",
    "kube-apiserver": "kubernetes-server>=1.34",
    "etcd": "etcd",
    "bwrap": "bubblewrap",
    "prometheus": "prometheus",
}
PREFIX = Path(__file__).resolve().parents[1] / ".tools"


def installed(program: str) -> bool:
    # A system's mysqld is often MariaDB, which is set up in another way.
    return bool(shutil.which(program, path=PREFIX / "bin" if program == "mysqld" else None))


async def fetch(programs: list[str], prefix: Path = PREFIX) -> None:
    # An install replaces all of the prefix, so ask again for what it already holds.
    held = [program for program in PACKAGES if (prefix / "bin" / program).exists()]
    specs = [PACKAGES[program] for program in {*programs, *held}]
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, show_progress=False)


def fetch_promtool() -> None:
    """conda-forge's Prometheus comes without it, so unpack Debian's. Releases differ in which package has it."""
    with tempfile.TemporaryDirectory() as scratch:
        apt = ["apt-get", "-qq", f"-oDir::State::lists={scratch}", f"-oDir::Cache={scratch}", "-oAPT::Sandbox::User="]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "download", "~n^prometheus$|~n^promtool$"], check=True, cwd=scratch)
        for package in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, scratch], check=True)
        shutil.copy(Path(scratch, "usr/bin/promtool"), PREFIX / "bin")


if __name__ == "__main__":
    wanted = sys.argv[1:] or PACKAGES
    if missing := [program for program in wanted if not installed(program)]:
        print(f"Installing {', '.join(missing)} into {PREFIX}")
        asyncio.run(fetch(missing))
    if "prometheus" in wanted and not installed("promtool") and installed("apt-get"):
        fetch_promtool()
