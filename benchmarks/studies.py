"""`compare` and `tune` on MNIST, beside release 0.1.0, which is taken from this repository's history."""

import importlib.util
import io
import os
import subprocess
import tarfile
from pathlib import Path

from harness import CONFIGS, HERE, SGDRUN, header, process, race, ratio, row, timed

import sgdrun
from sgdrun.config.schema import ONLY_AT_THE_END

RELEASE = "ea353d2"


def _release():
    """Its folder, and the environment that runs it."""
    archive = subprocess.check_output(["git", "archive", RELEASE, "sgdrun", "configs"], cwd=HERE.parent)
    folder = Path("release").absolute()
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder, os.environ | {"PYTHONPATH": str(folder), "SGDRUN_CACHE_DIR": str(folder / "cache")}


def studies():
    header("Studies", "work", "sgdrun (s)", "peer", "peer (s)", "ratio", "target")
    folder, environment = _release()
    commands = {"`make optimizers`": ("compare", "optimizers.yaml")}
    if importlib.util.find_spec("optuna"):  # which only the release needs
        commands["`tune configs/alg4.yaml`, 30 trials"] = ("tune", "alg4.yaml")
    for work, (command, config) in commands.items():
        own = process(*SGDRUN, command, CONFIGS / config, "--force")
        arguments = (command, folder / "configs" / config, "--force", "--runs-dir", folder / "runs")
        times, _ = race({"own": own, "peer": process(*SGDRUN, *arguments, env=environment)}, rounds=1)
        row(work, times["own"], "release 0.1.0", times["peer"], ratio(times["peer"], times["own"], 1), 1)

    def trial(**settings):
        options = {"validation_fraction": 0.2, "force": True, "keep_checkpoints": False}
        return timed(lambda: sgdrun.train(CONFIGS / "alg4.yaml", **options, **settings))

    times, _ = race({"own": trial(checkpoint_every=ONLY_AT_THE_END), "peer": trial()})
    peer = "the same run with its whole curve"
    row("a trial of that search", times["own"], peer, times["peer"], ratio(times["peer"], times["own"], 2), 2)
