"""Each Dockerfile's install steps, run in a new virtual environment, since there is no container engine to build with.

The steps that change the system, `apt-get` and `useradd`, are passed over.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.cluster.release import CHART, rendered

ROOT = CHART.parents[1]
SKAFFOLD = yaml.safe_load((ROOT / "skaffold.yaml").read_text())
DOCKERFILES = {each["image"]: ROOT / each["docker"]["dockerfile"] for each in SKAFFOLD["build"]["artifacts"]}
EXTRAS = {"endcap-ingest": {"psycopg"}, "endcap-trainer": {"kubernetes"}, "endcap-spark": {"kubernetes", "pyspark"}}
# They only trade time for size, or say that the image's Python is not a virtual one.
_UNSET = {"UV_SYSTEM_PYTHON", "UV_NO_CACHE", "UV_COMPILE_BYTECODE", "NUMBA_CACHE_DIR"}


def steps(image):
    text = DOCKERFILES[image].read_text().replace("\\\n", "")
    return re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE)


def build(image, folder, variables):
    """Returns the variables that it sets."""
    for instruction, text in steps(image):
        here = text.replace("/source", f"{folder}/source")
        if instruction == "ENV":
            variables = variables | dict(each.split("=") for each in here.split())
        elif instruction == "COPY":
            copy(*here.split())
        elif instruction == "RUN" and not text.startswith(("apt-get", "useradd")):
            subprocess.run(here, shell=True, check=True, env=inside(folder, variables))
    return variables


def copy(*paths):
    *sources, target = paths
    Path(target).mkdir(exist_ok=True)
    context = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    for name in context if sources == ["."] else sources:
        assert name in context
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, Path(target, name), ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, target)


def inside(folder, variables):
    own = {name: value.replace("/base/", f"/{folder.name}/") for name, value in variables.items() if name not in _UNSET}
    return os.environ | own | {"VIRTUAL_ENV": f"{folder}/python", "PATH": f"{folder}/python/bin:{os.defpath}"}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images") / "base"
    subprocess.run([sys.executable, "-m", "venv", folder / "python"], check=True)
    return folder, build("endcap-base", folder, {})


@pytest.mark.cluster
@pytest.mark.timeout(900)
@pytest.mark.parametrize("image", list(DOCKERFILES)[1:])
def test_it_installs_only_its_own_extras_and_its_command_starts(base, image):
    folder = base[0].with_name(image)
    shutil.copytree(base[0] / "python", folder / "python", symlinks=True, copy_function=os.link)
    shutil.copytree(base[0] / "source", folder / "source")
    environment = inside(folder, build(image, folder, base[1]))
    (packages,) = folder.glob("python/lib/*/site-packages")
    optional = {name for name in ("kubernetes", "pyspark", "psycopg", "pytest") if (packages / name).exists()}
    assert optional == EXTRAS.get(image, set())

    command = [*json.loads(dict(steps("endcap-base"))["ENTRYPOINT"]), *json.loads(dict(steps(image))["CMD"])]
    if "serve" not in command:
        assert "driver" in subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout
        return
    with subprocess.Popen([*command, "--port=0"], env=environment, stderr=subprocess.PIPE, text=True) as service:
        listening = any('"listening"' in line for line in service.stderr)
        service.terminate()
        service.communicate()
    assert (listening, service.returncode) == (True, 0)


def test_skaffold_builds_every_dockerfile_and_names_every_image_of_the_chart():
    assert set(DOCKERFILES.values()) == set(ROOT.glob("services/**/*Dockerfile"))
    (release,) = SKAFFOLD["deploy"]["helm"]["releases"]
    built = {f"{{{{.IMAGE_FULLY_QUALIFIED_{image.replace('-', '_')}}}}}": image for image in DOCKERFILES}
    values = ["-f", CHART / "values-dev.yaml", "--set=spark.enabled=true"]
    values += ["--set=imports.sources.a.kind=events,imports.sources.a.source=s3://a"]
    tagged = [f"--set={name}={built[template]}:built" for name, template in release["setValueTemplates"].items()]
    usual, deployed = (rendered(*values, *more).stdout for more in ([], tagged))
    assert set(re.findall(r"(endcap-[a-z-]+):0\.", usual)) == set(DOCKERFILES) - {"endcap-base"}
    assert re.sub(r"(endcap-[a-z-]+):0\.[\d.]+", r"\1:built", _without_digests(usual)) == _without_digests(deployed)


def test_skaffold_has_a_profile_for_each_environment():
    environments = {path.stem.removeprefix("values-") for path in CHART.glob("values-*.yaml")}
    assert {profile["name"] for profile in SKAFFOLD["profiles"]} == environments


def _without_digests(manifests):
    return re.sub(r"(password|endcap/settings): \S+\n", "", manifests)
