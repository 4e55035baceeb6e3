"""The examples of docs/access.md run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.test_docs import ROOT, example, five_free_ports

PAGE = "docs/access.md"


@pytest.mark.slow
def test_two_shops_with_keys_and_tls(small_shop, capsys):
    port = five_free_ports()
    page = (ROOT / PAGE).read_text().replace("50051", str(port)).replace("50052", str(port + 1))
    prepare, call, rotate = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def shell(script):
        return subprocess.run(
            ["sh", "-ec", script], env=environment, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    Path("endcap.toml").write_text(example(PAGE, "toml"))
    small_shop[0].write_csv("orders.csv")
    shell(prepare.removesuffix("endcap up\n"))
    command = ["endcap", "up", f"--port={port}", "--json"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as up:
        try:
            assert up.stdout.readline()
            printed = shell(call)
            exec(example(PAGE, "python").replace("50051", str(port)), {})
            listed = shell(rotate)
        finally:
            up.terminate()
    assert (printed.count("score"), "Recorded." in printed) == (3, True)
    assert capsys.readouterr().out.count("product_id") == 3
    assert re.findall(r"^shoes\.\S+", listed, re.MULTILINE) == ["shoes.recommend.storefront-2", "shoes.write.checkout"]
