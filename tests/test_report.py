import csv
import json
import re
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import typst
from click.testing import CliRunner
from helpers import CONFIGS, write, write_idx_folder
from pypdf import PdfReader

from sgdrun.cli import cli
from sgdrun.figures.style import Plot
from sgdrun.report.speed import ratio
from sgdrun.store.replicates import Replicates
from sgdrun.studies import bench, stopwatch
from sgdrun.studies.bench import Timings, stored_timings
from sgdrun.studies.evidence import Comparison
from sgdrun.studies.lab import Search
from sgdrun.studies.stopwatch import Sample, Timing, Trial, measure

TITLE = '#panic("x") $a$ _b_ *c* `d` <e> @f [g] \\h -- // i'


def run(*arguments):
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def small_study(single, batched, alphas=(0.001, 0.05)):
    write_idx_folder("pic_#$tures", 120)
    for number in (1, 2, 3, 4):
        text = re.sub(r"checkpoint_every.*\n|dtype.*\n", "", (CONFIGS / f"alg{number}.yaml").read_text())
        text = text.replace("mnist", "'../pic_#$tures'")
        text = re.sub("alpha: .*", f"alpha: {alphas[number > 2]}", text)
        write(f"configs/alg{number}.yaml", f"{text}engine: numpy\n")
    cases = [
        {"base": "alg1.yaml", "alpha": single, "seeds": 3},
        {"base": "alg4.yaml", "alpha": batched, "B": [30, 60]},
    ]
    write("configs/sweep.yaml", json.dumps({"cases": cases}))


def pdf_text():
    return " ".join(
        " ".join(page.extract_text() for page in PdfReader("runs/report/report.pdf").pages).split()
    )


@pytest.fixture
def machine(monkeypatch):
    """A clock by which an update takes 20 µs and an example 1 µs. The warm-ups still do the real work."""
    state = SimpleNamespace(busy=False, samples=0)

    def take_sample(trial):
        state.samples += 1
        return Sample(state.busy, 1e-6 * trial.blank.examples * (20 / trial.blank.batch_size + 1))

    monkeypatch.setattr(stopwatch, "take_sample", take_sample)
    monkeypatch.setattr(bench, "BATCH_SIZES", (1, 60))  # others would compile more kernels
    return state


def draw_no_more(monkeypatch):
    """Rendering the figures is most of a small report's time."""
    blank = typst.compile(b"")
    monkeypatch.setattr(Plot, "render", lambda figure, format: blank)


def test_a_report_with_findings_and_an_edited_source(machine, monkeypatch):
    small_study([0.01, 0.03], [0.5, 1])
    run("report", "--title", TITLE, "--author", "A_1", "--author", "#B")
    text = pdf_text()
    assert text.startswith(f"{TITLE} A_1 and #B")
    assert "pic_#$tures" in text
    assert "beats the standard α = 0.001 for all 3 seeds" in text
    assert "beats the standard B = 60" in text
    assert text.count("at the edge of the grid") == 2
    assert "Algorithm 4 is 16 times as fast as Algorithm 1" in text  # 21 µs against 20/60 + 1
    assert all(
        word in text.partition("Interpreter overhead")[2] for word in ("cache line", "prefetch", "vector")
    )
    assert f"{json.loads(run('train', 'configs/alg4.yaml', '--json').stdout)['test_error']:.2%}" in text

    # Each command that the report gives for a claim ends no higher than the standard run with that seed.
    claims = re.findall(r"sgdrun train (configs/alg.\.yaml)((?: \w+=[\d.]+)+)", text)
    assert len(claims) == 4
    for config, words in claims:
        own, standard = (
            json.loads(run("train", config, *each, "--json").stdout)["train_error"]
            for each in (words.split(), re.findall(r"seed=\d+", words))
        )
        assert own <= standard

    timings, machine.samples = Path("runs/bench/bench.csv").read_text(), 0
    assert [(row["count"], row["reliable"]) for row in csv.DictReader(timings.splitlines())] == [
        ("5", "True")
    ] * 8
    draw_no_more(monkeypatch)
    source = Path("runs/report/report.typ")
    edited = write(source, source.read_text() + "\nMy own conclusion on #r.train examples.\n").read_text()
    assert "was edited" in run("report").stderr
    assert source.read_text() == edited
    assert "My own conclusion on 120 examples." in pdf_text()
    assert pdf_text().startswith(f"{TITLE} A_1 and #B")
    assert machine.samples == 0


def test_a_report_that_finds_nothing_on_a_busy_machine(machine, monkeypatch):
    draw_no_more(monkeypatch)
    small_study([0.010001], [1e-5], alphas=(0.01, 0.4))
    machine.busy = True
    assert "unreliable" in run("report").stderr
    text = pdf_text()
    assert "nothing is clearly better than the standard α" in text
    assert "nothing is as good as the standard B" in text
    assert "no setting reaches" in text
    assert "stayed disturbed and are unreliable" in text
    assert not re.search("beats|times as", text)

    machine.busy = False
    again = run("bench").stdout
    assert "†" not in again
    assert "stored" not in again.split("\n")[0]
    assert json.loads(run("bench", "--json").stdout.splitlines()[0])["cached"]
    assert len(run("plot").stdout.split()) == len(list(Path("runs/report/figures").iterdir()))


def setting(*curves, alpha=0.1, batch_size=1):
    """With a run for each curve of training errors over ten epochs."""
    runs = []
    for seed, curve in enumerate(curves):
        values = np.broadcast_to(curve, 101)
        runs.append(
            SimpleNamespace(
                config={"seed": seed, "alpha": alpha, "batch_size": batch_size, "epochs": 10},
                curve={"epoch": np.arange(101) / 10, "train_error": values},
                record=SimpleNamespace(rows={"train": 60_000}),
                status="finished",
                has_model=True,
                classifies=True,
                train_error=values[-1],
                result=lambda name, last=values[-1]: last,
            )
        )
    return Replicates(runs)


WOBBLE = 0.001 * (-1.0) ** np.arange(101)


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        ([0.08 + WOBBLE - 4 / 60_000], [0.08 + WOBBLE], "unclear"),
        ([0.078 + WOBBLE], [0.08 + WOBBLE], "lower"),
        ([np.linspace(0.5, 0.0805, 101)], [np.linspace(0.5, 0.08, 101)], "higher"),  # a trend is no wobble
        ([0.08 - 1 / 60_000], [0.08], "unclear"),
        ([0.07, 0.085], [0.08, 0.081], "unclear"),
        ([0.07, 0.071], [0.08, 0.081], "lower"),
    ],
)
def test_one_standard_of_evidence(first, second, verdict):
    assert Comparison(setting(*first), setting(*second)).verdict == verdict


def test_the_half_time_setting_is_one_that_holds_for_every_seed():
    baseline, lucky, steady = (
        setting(0.08, 0.08),
        setting(0.081, 0.06, alpha=1),
        setting(0.079, 0.079, alpha=2),
    )
    search = Search("alg1", baseline, [lucky, steady])
    assert Comparison(lucky, baseline, epoch=5).by_seed == {0: False, 1: True}
    assert search.best is lucky
    assert search.quickest is steady


def test_a_ridge_gets_one_figure():
    best, twin, other = (
        setting(error, alpha=alpha, batch_size=B)
        for error, alpha, B in ((0.07, 0.0125, 5), (0.0701, 0.05, 20), (0.075, 0.1, 60))
    )
    search = Search("alg4", setting(0.08, alpha=0.05, batch_size=60), [best, twin, other])
    assert list(map(id, search.ridge())) == [id(best), id(twin)]
    assert list(map(id, search.explored())) == [id(best), id(other)]


def timing(seconds, batch_size=1):
    return Timing("", "numpy", "sgd", batch_size, 10**6, seconds)


@pytest.mark.parametrize(
    ("samples", "kept", "reliable"),
    [
        ([1, 1.1, 1, 1.2, 1], [1, 1, 1, 1.1, 1.2], True),
        ([1, 3, 1, 1, 2, 1, 1], [1] * 5, True),
        ([1, 2, 2, 2, 2, 2, 2, 2, 2, 2], [1, 2, 2, 2, 2], False),
    ],
)
def test_disturbed_samples_are_taken_again(monkeypatch, samples, kept, reliable):
    waiting = iter(samples)
    monkeypatch.setattr(stopwatch, "take_sample", lambda trial: Sample(False, next(waiting)))
    (found,) = measure([Trial(timing([]), "", lambda: 0, 1)], lambda *_: None)
    assert (found.seconds, found.reliable, list(waiting)) == (kept, reliable, [])


def test_time_spent_off_the_processor_is_a_disturbance(monkeypatch):
    monkeypatch.setattr(time, "process_time", lambda: 0)
    assert stopwatch.take_sample(Trial(timing([]), "", lambda: time.sleep(0.05) or 1, 1)) == (True, 1)


def test_ratios_come_only_from_sound_timings():
    assert ratio(timing([1, 1.1]), timing([2, 2.2])) == {"verdict": "lower", "times": "2"}
    assert ratio(timing([1, 1.2]), timing([1.2, 1.15]))["verdict"] == "unclear"
    assert ratio(timing([34, 136]), timing([3, 3.1])) == {"verdict": "unreliable", "times": None}
    timings = Timings([], [timing([20 / B + 3], B) for B in (1, 4, 60)], [], {})
    assert timings.cost_model("numpy") == pytest.approx((20, 3))


def test_timings_of_the_first_format_open():
    old = {
        "name": "alg1",
        "engine": "numpy",
        "algorithm": "sgd",
        "batch_size": 1,
        "examples": 9,
        "seconds": [34, 136],
    }
    write(
        "runs/bench/bench.json", json.dumps({"runs": [old], "batch_sizes": [], "accesses": [], "machine": {}})
    )
    timings = stored_timings(Path("runs"))
    assert (timings.runs[0].mean, timings.disturbed) == (85, 1)
