"""Helpers that tests of several layers share."""

import contextlib
import io
import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import polars as pl

from endcap import defaults
from endcap.cli.main import main
from endcap.compute.blocks import Here
from endcap.data.dataset import Dataset
from endcap.data.events import as_events
from endcap.data.products import SCHEMA, as_products
from endcap.data.splits import Split
from endcap.training.job import Job, Run
from endcap.training.recipe import Recipe


def events(*rows):
    """Checked events from dictionaries."""
    return as_events(pl.DataFrame(rows, infer_schema_length=None))


def dataset_of(log, catalogue=None, weights=defaults.WEIGHTS):
    products = pl.DataFrame(schema=SCHEMA) if catalogue is None else as_products(catalogue)
    checked = as_events(pl.DataFrame(log, infer_schema_length=None)).with_columns(import_id=pl.lit("test"))
    return Dataset.of(checked.lazy(), products.lazy(), weights)


def split_of(dataset, future):
    """From a mask over the events."""
    return Split.of(dataset, Here([~future]), Here([future]))


def filled(store, log, catalogue):
    store.lake.import_events(as_events(log))
    store.lake.update_products(as_products(catalogue))
    return store


def publish(store, alias="main", model="als", **settings):
    """Fit once and publish. Returns the version."""
    job = Job.new(store, Recipe(model=model, settings=settings, tune=False), alias)
    Run(store, job).publish()
    return job.id


def contents(folder):
    """Every file below a folder, to show that nothing changed."""
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def until(condition, seconds=60):
    """Wait for a condition, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def endcap(*arguments):
    """Run the command line in this process."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    argv = mock.patch.object(sys, "argv", ["endcap", *map(str, arguments)])
    with argv, contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            code = stop.code or 0
    return Outcome(code, out.getvalue(), err.getvalue())
