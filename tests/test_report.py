import csv
import re
from pathlib import Path

import pytest
import typst
from helpers import CONFIGS, cli, cli_json, write, write_idx_folder
from pypdf import PdfReader

from sgdrun.report.markup import paragraph
from sgdrun.report.verdicts import Difference, relation, speed
from sgdrun.studies.bench import Timing, Timings


def small_study(single, batched, alphas=(0.001, 0.05)):
    write_idx_folder("pic_#$tures", 120)
    for number in (1, 2, 3, 4):
        text = re.sub(r"checkpoint_every.*\n|dtype.*\n", "", (CONFIGS / f"alg{number}.yaml").read_text())
        text = text.replace("mnist", "'../pic_#$tures'")
        text = re.sub("alpha: .*", f"alpha: {alphas[number > 2]}", text)
        write(f"configs/alg{number}.yaml", text)
    cases = (
        f"- {{base: alg1.yaml, alpha: {single}, seeds: 3}}\n- {{base: alg4.yaml, alpha: {batched}, B: [60,"
        " 100]}"
    )
    write("configs/sweep.yaml", f"cases:\n{cases}")


def pdf_text(path="runs/report/report.pdf"):
    return " ".join(" ".join(page.extract_text() for page in PdfReader(path).pages).split())


def test_a_report_with_findings_and_an_edited_source():
    small_study([0.01, 0.03], [0.3, 1])
    cli("report")
    text = pdf_text()
    assert "pic_#$tures" in text
    assert text.count("beats the standard α") + text.count("beats the standard B") == 2
    assert "does better in 5 epochs" in text
    assert "nothing" not in text.split("Running times")[0].replace("draws nothing", "")
    assert f"{cli_json('train', 'configs/alg4.yaml')[0]['test_error']:.2%}" in text
    assert len(list(Path("runs/report/figures").glob("*_setting*"))) == 8
    assert len(cli("plot").stdout.split()) == len(list(Path("runs/report/figures").iterdir()))

    timings = Path("runs/bench/bench.csv").read_text()
    assert [row["count"] for row in csv.DictReader(timings.splitlines())] == ["5"] * 8
    source = Path("runs/report/report.typ")
    edited = write(source, source.read_text() + "\nMy own conclusion.\n").read_text()
    assert "was edited" in cli("report").stderr
    assert source.read_text() == edited
    assert "My own conclusion." in pdf_text()
    assert "stored" in cli("bench").stdout.split("\n")[0]
    assert Path("runs/bench/bench.csv").read_text() == timings


def test_a_report_that_finds_nothing_better_or_nothing_clear():
    small_study([0.010001], [1e-5], alphas=(0.01, 0.4))
    cli("report")
    text = pdf_text()
    assert "found nothing clearly better than the standard α" in text
    assert "found nothing better than the standard B" in text
    assert "found nothing that does as well in 5 epochs" in text
    assert "beats" not in text


@pytest.mark.parametrize(
    ("first", "words"),
    [
        ([0.07, 0.071], "1.00 points lower, more than"),
        ([0.09, 0.091], "1.00 points higher"),
        ([0.07, 0.09], "within the spread"),
        ([0.08, 0.081], "no difference"),
    ],
)
def test_differences_are_worded_from_the_numbers(first, words):
    assert words in relation(Difference(first, [0.08, 0.081]), is_share=True)


def timing(seconds, batch_size=1):
    return Timing("", "numpy", "sgd", batch_size, 10**6, seconds)


def test_speed_is_worded_from_the_timings():
    assert speed(timing([1, 1.1]), timing([2, 2.2])) == "2 times as fast as"
    assert speed(timing([2, 2.2]), timing([1, 1.1])) == "2 times as slow as"
    assert "within" in speed(timing([1, 1.3]), timing([1.2, 1.15]))
    assert Timings([], [timing([20 / B + 3], B) for B in (1, 4, 60)], [], {}).cost_model(
        "numpy"
    ) == pytest.approx((20, 3))


@pytest.mark.parametrize(
    "text", ['#panic("x") $a$ _b_ *c* `d` <e> @f [g] \\h', "= 'i' -- j... // k ~l", "- m", "1. n"]
)
def test_text_reaches_the_pdf_as_typed(text):
    typst.compile(str(write("t.typ", paragraph(text))), output="t.pdf")
    assert pdf_text("t.pdf") == text
