"""Defaults that the command line, the settings and the Python API share."""

from typing import Final

ALIAS = "main"
DATA = "endcap-data"
TENANT = "default"
MODEL = "hybrid"
LIST_LENGTH = 10
PLACEMENT: Final = "for-you"
PORT = 50051
SERVICES = ("router", "ingest", "trainer", "evaluator", "param-server")
"""`endcap up` puts them on consecutive ports in this order."""
RUNS = 20
UNDRAINED = 1_000_000
TRIALS = 24
SPLIT = "time"
HELD_BACK = 0.05
SAMPLE = 20_000
METRIC = "ndcg"
WEIGHTS = {"purchase": 1.0, "cart": 0.5, "click": 0.2, "view": 0.1}
