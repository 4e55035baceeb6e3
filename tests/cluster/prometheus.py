"""A real Prometheus that scrapes a running release as its ServiceMonitor says."""

import json
import re
import threading
from contextlib import contextmanager

import promql_parser
import urllib3

from tests.servers import free_ports, program, running

_MONITORING = "apis/monitoring.coreos.com/v1"


@contextmanager
def prometheus(release):
    """Yields a function from a query to the finite values that it has now."""
    (port,), folder, done = free_ports(1), release.folder / "prometheus", threading.Event()
    folder.mkdir()
    (monitor,) = (each["spec"] for each in release.all("servicemonitors", _MONITORING).values())
    (endpoint,) = monitor["endpoints"]
    rules = [{re.sub("L", "_l", key): value for key, value in rule.items()} for rule in endpoint["relabelings"]]
    found = [{"files": ["targets.json"], "refresh_interval": "1s"}]
    job = {"job_name": "monitor", "scrape_interval": "3s", "file_sd_configs": found, "relabel_configs": rules}
    (folder / "config.json").write_text(json.dumps({"scrape_configs": [job]}))
    api = urllib3.HTTPConnectionPool("127.0.0.1", port, retries=20)

    def discover():
        while not done.wait(1):
            (folder / "next").write_text(json.dumps(list(_targets(release, monitor["selector"], endpoint["port"]))))
            (folder / "next").replace(folder / "targets.json")

    def values(query):
        answer = api.request("POST", "/api/v1/query", fields={"query": query}).json()
        assert answer["status"] == "success", (query, answer)
        return [float(each["value"][1]) for each in answer["data"]["result"] if each["value"][1] != "NaN"]

    command = [program("prometheus"), "--config.file=config.json", f"--web.listen-address=127.0.0.1:{port}"]
    with running(command, folder, lambda: None):
        (discovery := threading.Thread(target=discover, daemon=True)).start()
        try:
            yield values
        finally:
            done.set()
            discovery.join()


def dashboard_queries(release):
    """With Grafana's variables filled in. That of the list of tenants is among them."""
    for text in release.all("configmaps")["endcap-dashboards"]["data"].values():
        dashboard = json.loads(text)
        yield re.fullmatch(r"label_values\((.*), tenant\)", dashboard["templating"]["list"][1]["query"])[1]
        for target in (target for panel in dashboard["panels"] for target in panel.get("targets", [])):
            yield target["expr"].replace("$tenant", ".*").replace("$__rate_interval", "30m")


def alert_queries(release):
    """What each alert measures. The whole rule has a result only while something is wrong."""
    (rules,) = release.all("prometheusrules", _MONITORING).values()
    for rule in rules["spec"]["groups"][0]["rules"]:
        yield from _measured(promql_parser.parse(re.sub(r"\[\dm]", "[30m]", rule["expr"])))


def _measured(expression):
    if isinstance(expression, promql_parser.Call) and expression.func.name == "absent":
        return [str(expression.args[0])]
    if isinstance(expression, promql_parser.BinaryExpr) and str(expression.op) in ("or", "unless"):
        return _measured(expression.lhs) + _measured(expression.rhs)
    if isinstance(expression, promql_parser.BinaryExpr) and str(expression.op) in (">", "=="):
        return [str(expression.lhs)]
    return [str(expression)]


def _targets(release, selector, port_name):
    """What the Prometheus Operator would discover."""
    for service in release.all("services").values():
        if selector["matchLabels"].items() <= service["metadata"]["labels"].items():
            (port,) = (each for each in service["spec"]["ports"] if each["name"] == port_name)
            for pod in list(release.node.pods.values()):
                if pod.is_alive() and pod.matches(release.namespace, service["spec"]["selector"]):
                    own = pod.metadata["labels"].items()
                    labels = {"__meta_kubernetes_pod_label_" + re.sub(r"\W", "_", key): value for key, value in own}
                    address = f"{pod.address}:{pod.port(port['targetPort'])}"
                    yield {"targets": [address], "labels": labels | {"pod": pod.name}}
