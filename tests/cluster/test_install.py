"""Every environment, in a real API server that enforces the `restricted` level. No pod runs."""

import json
import tomllib
from functools import partial
from pathlib import Path

import kubernetes
import pytest
import yaml

from endcap.runtime.settings import Settings
from endcap.training.job import Job
from endcap.training.recipe import Recipe
from endcap_trainer.pods import Pods
from tests.cluster.api import Refused
from tests.cluster.release import CHART, ELSEWHERE, Release, rendered
from tests.support import until

pytestmark = pytest.mark.slow
PODS = {"dev": 8, "staging": 8, "prod": 10}  # prod's routers stay at one, since no autoscaler runs here


@pytest.fixture(scope="module")
def releases(cluster):
    releases = {
        name: Release(cluster, name, {"spark": {"enabled": True}} if name == "dev" else ELSEWHERE) for name in PODS
    }
    for release in releases.values():
        release.install()
    return releases


def containers(release):
    listed = partial(release.cluster.pods, release.namespace, "!job-name")  # an import may come due at any time
    pods = until(lambda: len(pods := listed()) == PODS[release.environment] and pods)
    return [(pod["spec"], pod["spec"]["containers"][0]) for pod in pods]


@pytest.mark.parametrize("environment", PODS)
def test_every_pod_is_admitted_and_bounded(releases, environment):
    release = releases[environment]
    for _, container in containers(release):
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"]["limits"]["memory"]
        assert "readinessProbe" in container
    later = [yaml.safe_load(release.helm("get", "hooks", "endcap"))]
    if environment != "dev":
        job = release.all("cronjobs", "apis/batch/v1")["endcap-import-orders"]["spec"]["jobTemplate"]
        later += [release.spark_pod("driver"), release.spark_pod("executor"), job["spec"]["template"]]
    for pod in later:
        path = f"/api/v1/namespaces/{release.namespace}/pods?dryRun=All&fieldValidation=Strict"
        release.cluster.call("POST", path, {"metadata": {"name": "later"}, "spec": pod["spec"]})


@pytest.mark.parametrize("environment", PODS)
def test_the_settings_are_valid_and_only_dev_is_open(releases, environment, monkeypatch):
    written = tomllib.loads(releases[environment].file("settings", "endcap.toml"))
    services = [container for _, container in containers(releases[environment]) if "serve" in container["args"]]
    assert len(services) >= 6
    for container in services:
        with monkeypatch.context() as patch:
            for variable in container["env"]:
                if variable["name"].startswith("ENDCAP_") and "value" in variable:
                    assert variable["name"][7:].lower() in {*Settings.model_fields, "settings", "api_key"}
                    patch.setenv(variable["name"], variable["value"])
            settings = Settings(**written)
        assert settings.allow_unauthenticated == (environment == "dev")
        assert bool(settings.keys_dir) == bool(settings.tls_dir) == (environment != "dev")


def test_a_pod_has_only_the_credentials_that_it_uses(releases):
    held = {}
    for spec, container in containers(releases["prod"]):
        secrets = {volume["secret"]["secretName"] for volume in spec["volumes"] if "secret" in volume}
        secrets |= {source["secretRef"]["name"] for source in container.get("envFrom", [])}
        secrets |= {"api" for volume in spec["volumes"] if volume["name"].startswith("kube-api-access")}
        held[container["name"]] = secrets - {"endcap-keys", "endcap-tls"}
    assert (held["shard"], held["router"]) == (set(), {"endcap-redis"})
    assert [name for name in held if "api" in held[name]] == ["trainer"]
    assert [name for name in releases["prod"].all("secrets") if not name.startswith("sh.helm")] == []


@pytest.mark.parametrize("environment", PODS)
def test_the_trainers_calls_pass_under_its_own_role(cluster, releases, environment, shop_store, monkeypatch):
    release = releases[environment]
    Path("driver.yaml").write_text(release.file("spark", "driver.yaml"))
    kubeconfig = str(cluster.kubeconfig(release.namespace, "endcap-trainer"))
    monkeypatch.setattr(kubernetes.config, "load_config", partial(kubernetes.config.load_kube_config, kubeconfig))
    pods, job = (
        Pods(Settings(spark={"driver_template": "driver.yaml"})),
        Job.new(shop_store, Recipe(model="als"), "main"),
    )
    pods.start(job, seconds=60)
    assert (pods.jobs(), len(pods.of(job.id))) == ({job.id}, 1)
    pods.remove(job.id)
    until(lambda: not pods.jobs())


@pytest.mark.parametrize(
    ("account", "path"),
    [
        ("trainer", "/api/v1/namespaces/{}/secrets"),
        ("trainer", "/apis/apps/v1/namespaces/{}/deployments"),
        ("trainer", "/api/v1/namespaces/default/pods"),
        ("spark-driver", "/api/v1/namespaces/{}/secrets"),
        ("spark-executor", "/api/v1/namespaces/{}/pods"),
        ("router", "/api/v1/namespaces/{}/pods"),
    ],
)
def test_an_account_may_do_no_more_than_it_needs(cluster, releases, account, path):
    namespace = releases["prod"].namespace
    with pytest.raises(Refused, match="403"):
        cluster.call("GET", path.format(namespace), token=cluster.token_of(namespace, f"endcap-{account}"))


def test_an_upgrade_keeps_the_generated_passwords_and_replaces_the_whole_set_of_shards(releases):
    release = releases["dev"]
    before = release.all("secrets")["endcap-redis"]["data"]
    release.install("--set=shard.count=2")
    assert release.all("secrets")["endcap-redis"]["data"] == before
    shards = [name for name in release.all("deployments", "apis/apps/v1") if "shard" in name]
    assert shards == ["endcap-shard-0-of-2", "endcap-shard-1-of-2"]


def test_nothing_waits_for_ever_on_a_missed_signal_or_a_stuck_import():
    source = "--set=imports.sources.orders.kind=events,imports.sources.orders.source=s3://exports/orders.csv"
    made = [each for each in yaml.safe_load_all(rendered("-f", CHART / "values-dev.yaml", source).stdout) if each]
    (job,) = (each["spec"]["jobTemplate"] for each in made if each["kind"] == "CronJob")
    assert job["spec"]["activeDeadlineSeconds"] == 6 * 3600
    for each in (job, *(each for each in made if each["kind"] == "Deployment")):
        assert each["spec"]["template"]["spec"]["shareProcessNamespace"]


def test_settings_reach_the_file_as_they_were_written(tmp_path):
    settings = {"trials": 8, "repeat_window_seconds": 10_000_000, "tenants": {"a": {}, "b": {"weights": {"x y": 0.5}}}}
    (tmp_path / "own.json").write_text(json.dumps({"settings": settings}))
    output = rendered("-f", CHART / "values-dev.yaml", "-f", "own.json", "--show-only=templates/settings.yaml").stdout
    loaded = Settings(**tomllib.loads(yaml.safe_load(output)["data"]["endcap.toml"]))
    assert (loaded.trials, loaded.repeat_window_seconds, loaded.served) == (8, 10_000_000, ["a", "b"])
    assert loaded.of("b").weights["x y"] == 0.5


@pytest.mark.parametrize(
    ("value", "naming"),
    [
        ("store.url=", "set store.url"),
        ("access.keysSecret=", "set access.keysSecret"),
        ("access.tls.secret=", "set access.tls.secret"),
        ("redis.url=redis+cluster://a:6379", "set redis.brokerUrl"),
        ("redis.url=redis://:hush@a:6379", "/redis/url"),
        ("shard.count=0", "/shard/count"),
        ("router.replica=2", "replica"),
        ("paramServer.replicas=2", "replicas"),
        ("settings.allow_unauthenticated=true", "allow_unauthenticated"),
    ],
)
def test_wrong_values_are_refused_by_name(value, naming):
    given = "--set=store.url=s3://shop,redis.url=redis://a"
    outcome = rendered("-f", CHART / "values-prod.yaml", given, f"--set={value}")
    assert outcome.returncode
    assert naming in outcome.stderr
