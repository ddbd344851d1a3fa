"""Where compiling is impossible, `engine: auto` trains on NumPy and says so."""

import json
import os

import pytest
from commands import invoke_json
from helpers import cli

TROUBLES = {
    "disabled": "import os; os.environ['NUMBA_DISABLE_JIT'] = '1'",
    "no Numba": "import sys; sys.modules['numba'] = None",
    "no llvmlite": "import sys; sys.modules['llvmlite'] = None",
    "changed": "import numba.extending; del numba.extending.lower_builtin",
}
ONE_CORE = (
    "import os; os.sched_getaffinity = lambda process: {0}"  # a second process would not be tampered with
)


@pytest.mark.parametrize("trouble", TROUBLES)
def test_auto_falls_back_once_and_the_id_tells_the_truth(trouble, pictures):
    arguments = ("sweep", pictures, "B=1", "epochs=12", "seed=0,1", "checkpoint_every=5000")
    options = {
        "prelude": f"{TROUBLES[trouble]}\n{ONE_CORE}",
        "env": os.environ | {"SGDRUN_CACHE_DIR": "cold"},
    }
    done = cli(*arguments, "--json", **options)
    assert done.stderr.count("Compiling is impossible") == 1
    runs = [json.loads(line) for line in done.stdout.splitlines()]
    assert {run["config"]["engine"] for run in runs} == {"numpy"}
    assert {run["id"] for run in runs} == {run["id"] for run in invoke_json(*arguments, "engine=numpy")}
    assert "Set engine to auto or numpy" in cli(*arguments, "engine=compiled", status=2, **options).stderr
