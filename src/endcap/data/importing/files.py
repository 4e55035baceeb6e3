"""The files that a source names: one file, a folder, a glob or a zip archive, here or on S3."""

import csv
import glob
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp

import polars as pl
import pyarrow as pa
from obstore.exceptions import BaseError
from obstore.store import S3Store

from endcap.data.columns import masked
from endcap.data.importing import formats
from endcap.errors import InvalidInput, NotFound, Unavailable

REJECTS_PREFIX = "endcap-rejected-"


def found(source: str, scratch: Path) -> Iterator[tuple[Path, str]]:
    """Each file's local path and its name for messages, in the order of the names."""
    any_found = False
    for path, name in _downloads(source, scratch) if source.startswith("s3://") else _local(source):
        for file in _members(path, name, scratch) if path.suffix.lower() == ".zip" else [(path, name)]:
            any_found = True
            yield file
    if not any_found:
        raise NotFound(f"there is no CSV, TSV, JSON Lines, Parquet or Excel file at {source}")


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Put the file's name in front of whatever goes wrong with it."""
    try:
        yield
    except UnicodeError:
        advice = "name its encoding, as in --encoding cp1252 or --encoding utf-16"
        raise InvalidInput(f"{name}: it is not text in the expected encoding: {advice}") from None
    except InvalidInput as error:
        raise InvalidInput(f"{name}: {error}") from None
    except (OSError, csv.Error, pa.ArrowException, pl.exceptions.PolarsError, zipfile.BadZipFile) as error:
        raise InvalidInput(f"{name}: it cannot be read: {masked(str(error).splitlines()[0]):.300}") from None


def _is_data(relative: str) -> bool:
    """Hidden files, a spreadsheet's lock files and earlier imports' rejected rows are not."""
    aside = any(part.startswith((".", "_", "~$", REJECTS_PREFIX)) for part in PurePosixPath(relative).parts)
    return not aside and formats.suffix(relative) in formats.SUFFIXES


def _below(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and _is_data(str(path.relative_to(folder))))


def _local(source: str) -> list[tuple[Path, str]]:
    path = Path(source).expanduser()
    if path.exists():
        paths = _below(path) if path.is_dir() else [path]
    else:
        matches = map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207 (Path.glob is relative only)
        paths = [match for match in matches if not match.name.startswith(("~$", REJECTS_PREFIX))]
    return [(path, str(path)) for path in paths if path.is_file()]


def _members(archive: Path, name: str, scratch: Path) -> list[tuple[Path, str]]:
    folder = Path(mkdtemp(dir=scratch))
    with reading(name), zipfile.ZipFile(archive) as opened:
        if any(member.flag_bits & 1 for member in opened.infolist()):
            raise InvalidInput("it has a password: unpack it first")
        opened.extractall(folder, [member for member in opened.namelist() if _is_data(member)])
    return [(path, f"{name}/{path.relative_to(folder)}") for path in _below(folder)]


def _downloads(url: str, scratch: Path) -> Iterator[tuple[Path, str]]:
    bucket, _, pattern = url.removeprefix("s3://").partition("/")
    folder = pattern.rstrip("/") + "/" if pattern else ""
    try:
        objects = S3Store(bucket)
        fixed = re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]
        for key in sorted(entry["path"] for entry in objects.list(fixed or None).collect()):
            matches = key == pattern or (fnmatchcase(key, pattern) and key.count("/") == pattern.count("/"))
            if matches or (key.startswith(folder) and _is_data(key.removeprefix(folder))):
                path = scratch / PurePosixPath(key).name
                with path.open("wb") as file:
                    file.writelines(objects.get(key).stream())
                yield path, f"s3://{bucket}/{key}"
                path.unlink()
    except (BaseError, OSError) as error:
        raise Unavailable(f"cannot read {url}: {str(error).splitlines()[0]}") from None
