"""Input past a stated limit is refused before its memory is taken."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

PREAMBLE = "discount: 1 values: reward states: 100000 actions: 4 observations: 2 T: * uniform"
REFUSALS = {
    "inspect wide.POMDP": "100,000 states",
    "inspect long.POMDP": "200 MB of text",
    "inspect random:states=100000": "Lower its states",
    "inspect lqg:states=2000": "1,000",
    "learn lock --horizon 1000000": "100,000",
    "learn lock --memory 30": "--memory",
    "learn tiger --memory 9": "--memory",
    "learn tiger --future 30": "--future",
    "learn tiger --method provable --steps 3000M": "2,147,483,647",
    "learn tiger --steps 2000M --rounds 3": "--batch",
    "learn tiger --rounds 200000": "100,000",
    "learn tiger --variants 100000": "Lower --variants",
    "learn tiger --search chain --variants 1200": "Lower --variants",
    "learn lqg --variants 100000": "Lower --variants",
    "learn hse --steps 2000M --method provable": "--steps",
    "learn rich-lock --memory 1000 --steps 100M": "--memory",
    "learn lqg --memory 1000": "--memory",
    "solve tiger --memory 20": "--memory",
    "geometry tiger --memory 20": "memory",
    "sweep many.toml --dry-run": "1,000,000",
}
PROGRAM = """
import contextlib, io, json, resource, sys
from jaxpoac.cli.main import main

outcomes = {}
for command in json.load(sys.stdin):
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        status = main(command.split())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    outcomes[command] = status, errors.getvalue(), peak * (1 if sys.platform == "darwin" else 1024)
print(json.dumps(outcomes))
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """Each command's exit status and errors, and the peak memory of all until then."""
    folder = tmp_path_factory.mktemp("limits")
    (folder / "wide.POMDP").write_text(PREAMBLE)
    (folder / "many.toml").write_text('env = "lock"\nseeds = 2_000_000')
    with (folder / "long.POMDP").open("wb") as sparse:
        sparse.truncate(200_000_000)
    code = f"import os, sys; sys.path.insert(0, os.getcwd()); os.chdir(sys.argv[1]){PROGRAM}"
    # A child inherits its parent's peak, so a small shell stands between the two.
    command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-c", code, folder]
    root = Path(__file__).parents[2]
    return json.loads(
        subprocess.check_output(command, input=json.dumps([*REFUSALS]).encode(), cwd=root)
    )


def test_each_limit_is_named_within_a_gigabyte(outcomes):
    for command, cause in REFUSALS.items():
        status, errors, peak = outcomes[command]
        assert status == 2 and cause in errors and peak < 1e9, (command, errors, peak)
