"""Output that appears whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from endcap.errors import InvalidInput


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A path in a scratch folder. The file or folder that is made there then takes the place of `path`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".endcap-") as scratch:
            yield (whole := Path(scratch, "whole"))
            whole.replace(path)
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror or error}") from None
