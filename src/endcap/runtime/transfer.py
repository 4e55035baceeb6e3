"""Files over a gRPC stream, in checked chunks."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import groupby
from pathlib import Path

from endcap.errors import Corrupt, InvalidInput
from endcap.staging import staged
from endcap.v1.parameters_pb2 import DownloadResponse

CHUNK_BYTES = 2**20


def send(version: str, files: Iterable[tuple[str, bytes]]) -> Iterator[DownloadResponse]:
    for path, content in files:
        for start in range(0, max(1, len(content)), CHUNK_BYTES):
            digest = sha256(content).hexdigest() if start + CHUNK_BYTES >= len(content) else ""
            yield DownloadResponse(version=version, path=path, data=content[start : start + CHUNK_BYTES], sha256=digest)


def receive(chunks: Iterable[DownloadResponse], folder: Path) -> str:
    """Write the files below `folder`, and return their version."""
    version = ""
    for name, pieces in groupby(chunks, lambda chunk: chunk.path):
        path, digest, expected = (folder / name).resolve(), sha256(), ""
        if not path.is_relative_to(folder.resolve()):
            raise Corrupt(f"the server sent a file that is outside the model: {name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            for piece in pieces:
                file.write(piece.data)
                digest.update(piece.data)
                version, expected = piece.version, piece.sha256
        if digest.hexdigest() != expected:
            raise Corrupt(f"{name} was damaged on the way: download it again")
    return version


def save(chunks: Iterable[DownloadResponse], folder: Path) -> str:
    """`receive` into a new folder, which appears whole or not at all."""
    with staged(folder) as whole:
        if folder.exists() and any(folder.iterdir()):
            raise InvalidInput(f"{folder} is not empty: choose a new folder")
        return receive(chunks, whole)
