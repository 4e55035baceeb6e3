"""Defaults that the command line, the settings and the Python API share."""

ALIAS = "main"
DATA = "endcap-data"
TENANT = "default"
MODEL = "als"
LIST_LENGTH = 10
PLACEMENT = "for-you"
PORT = 50051
TRIALS = 24
SPLIT = "time"
HELD_BACK = 0.05
SAMPLE = 20_000
METRIC = "ndcg"
WEIGHTS = {"purchase": 1.0, "cart": 0.5, "click": 0.2, "view": 0.1}
