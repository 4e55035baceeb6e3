"""The chart's alert rules, under promtool."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.cluster.release import CHART, rendered

CASES = yaml.safe_load(Path(__file__).with_name("alert_cases.yaml").read_text())
JOB = "default/endcap"


@pytest.fixture(scope="module")
def groups():
    output = rendered("-f", CHART / "values-dev.yaml", "--set=monitoring.prometheus.enabled=true").stdout
    return next(each["spec"] for each in yaml.safe_load_all(output) if each and each["kind"] == "PrometheusRule")


def test_every_alert_has_a_case_and_a_runbook(groups):
    names = [rule["alert"] for rule in groups["groups"][0]["rules"]]
    assert names == list(CASES)
    runbook = (CHART.parents[1] / "docs/monitoring.md").read_text()
    assert [name for name in names if f"\n### {name}\n" not in runbook] == []


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool comes with the system's Prometheus package")
def test_each_alert_is_quiet_and_then_fires(groups):
    def test_of(rule):
        name, case = rule["alert"], CASES[rule["alert"]]
        alert = {
            "exp_labels": case.get("labels", {}) | rule["labels"],
            "exp_annotations": {"summary": case["summary"], "runbook_url": f"docs/monitoring.md#{name.lower()}"},
        }
        series = {each.replace("JOB", f'job="{JOB}"'): values for each, values in case["series"].items()}
        return {
            "interval": "1m",
            "input_series": [{"series": each, "values": values} for each, values in series.items()],
            "alert_rule_test": [
                {"alertname": name, "eval_time": case["quiet"], "exp_alerts": []},
                {"alertname": name, "eval_time": case["fires"], "exp_alerts": [alert]},
            ],
        }

    Path("rules.json").write_text(json.dumps(groups))
    tests = [test_of(rule) for rule in groups["groups"][0]["rules"]]
    Path("tests.json").write_text(json.dumps({"rule_files": ["rules.json"], "tests": tests}))
    outcome = subprocess.run(["promtool", "test", "rules", "tests.json"], capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
