"""Generate the gRPC stubs from protos/, or with --check fail if the committed ones differ."""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OUTPUTS = ("python", "grpc_python", "mypy", "mypy_grpc")


def generate(folder: Path) -> None:
    protos = sorted(str(path) for path in (ROOT / "protos").rglob("*.proto"))
    options = [f"--{output}_out={'quiet:' * ('mypy' in output)}{folder}" for output in OUTPUTS]
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'protos'}"]
    subprocess.run([*protoc, *options, *protos], check=True)


def stubs(folder: Path) -> list[Path]:
    return list((folder / "endcap/v1").glob("*_pb2*"))


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in stubs(folder)}


if __name__ == "__main__":
    if "--check" in sys.argv:
        with tempfile.TemporaryDirectory() as fresh:
            generate(Path(fresh))
            if contents(Path(fresh)) != contents(ROOT / "src"):
                sys.exit("src/endcap/v1 has drifted from protos/: run `make stubs`")
    else:
        for stale in stubs(ROOT / "src"):
            stale.unlink()
        generate(ROOT / "src")
