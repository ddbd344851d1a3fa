"""Timing things side by side, and printing the results as Markdown."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
CONFIGS = HERE.parent / "configs"
SGDRUN = [sys.executable, "-m", "sgdrun"]

# A child's peak memory starts from its parent's, so a small process starts the command and watches it.
WATCHER = """
import json, resource, subprocess, sys, time
began = time.perf_counter()
output = subprocess.run(sys.argv[1:], check=True, stdout=subprocess.PIPE, text=True).stdout
print(json.dumps([time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, output]))
"""


def timed(function):
    """A contestant from a function: it returns (seconds, result)."""

    def contestant():
        began = time.perf_counter()
        result = function()
        return time.perf_counter() - began, result

    return contestant


def process(*command, env=None):
    """A contestant from a command. Its result is (standard output, peak megabytes of its largest process)."""

    def contestant():
        call = [sys.executable, "-c", WATCHER, *map(str, command)]
        done = subprocess.run(call, env=env, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        seconds, peak, output = json.loads(done.stdout)
        return seconds, (output, peak / (1e6 if sys.platform == "darwin" else 1e3))

    return contestant


def race(contestants, rounds=5, warm_up=True, typical=statistics.median):
    """Typical seconds and last result of each. They run in turns, so that a slow spell hits all alike."""
    times, results = {name: [] for name in contestants}, {}
    for number in range(rounds + warm_up):
        for name, contestant in contestants.items():
            seconds, results[name] = contestant()
            times[name] += [seconds] * (number >= warm_up)
            time.sleep(0.03)  # lets the last contestant's threads stop spinning
    return {name: typical(each) for name, each in times.items()}, results


def check_same(own, peer, tolerance, what):
    if not abs(own - peer) <= tolerance * abs(peer):
        raise AssertionError(f"{what}: sgdrun reached {own}, but its peer {peer}")


def header(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print(
        "|",
        " | ".join(f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def ratio(peer, own, target=None):
    """In bold where it falls short."""
    text = f"{peer / own:.2f}" if peer < 10 * own else f"{peer / own:.0f}"
    return f"**{text}**" if target and peer / own < target else text


def losses_in(output):
    """The final losses that `--json` printed, in order of step size."""
    runs = sorted(map(json.loads, output.splitlines()), key=lambda run: run["config"]["alpha"])
    return [run["train_loss"] for run in runs]
