"""Real certificates, from openssl."""

import shutil
import subprocess
from pathlib import Path

NAME = "endcap.test"
_NEW = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]


def _new(folder, stem, name, *options):
    Path(folder).mkdir(parents=True, exist_ok=True)
    files = ["-keyout", f"{folder}/{stem}.key", "-out", f"{folder}/{stem}.crt"]
    subprocess.run([*_NEW, "-subj", f"/CN={name}", *files, *options], check=True, capture_output=True)
    return Path(folder)


def authority(folder):
    return _new(folder, "ca", Path(folder).name)


def issue(by, folder, name=NAME):
    """A folder as `tls_dir` wants it."""
    extensions = ["-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName=DNS:{name}"]
    _new(folder, "tls", name, "-CA", by / "ca.crt", "-CAkey", by / "ca.key", *extensions)
    shutil.copy(by / "ca.crt", folder)
    return Path(folder)
