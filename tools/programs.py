"""Install the programs that are not on PATH from conda-forge into .tools, without root or conda."""

import asyncio
import shutil
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

PACKAGES = {
    "valkey-server": "valkey-server>=8",
    "grpcurl": "grpcurl",
    "initdb": "postgresql",
    "java": "openjdk=17",
    "mysqld": "mysql-server",
    "weed": "seaweedfs",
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


if __name__ == "__main__":
    if missing := [program for program in sys.argv[1:] or PACKAGES if not installed(program)]:
        print(f"Installing {', '.join(missing)} into {PREFIX}")
        asyncio.run(fetch(missing))
