from contextlib import suppress
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers import write, write_idx_folder
from hypothesis import given, settings
from hypothesis import strategies as st

from sgdrun import InputError
from sgdrun.cli import cli
from sgdrun.config import from_overrides, load_config
from sgdrun.config.comparison import COMPARISON_KEYS, load_comparison
from sgdrun.config.grid import SWEEP_KEYS, load_sweep, split_inline
from sgdrun.config.schema import KEYS
from sgdrun.config.tuning import load_tuning


def load(text):
    return load_config(write("some/c.yaml", text))


def test_scalars_mean_what_people_mean():
    config = load(
        "γ: 1e-4\nseed: 010\nEpochs: 1e1\nB: 5\nα: 0,05\nAlgorithm: ALG4\ntarget: no\nbias: No\ndata: t.csv"
    )
    assert (config.gamma, config.seed, config.epochs, config.batch_size, config.alpha) == (
        1e-4,
        10,
        10,
        5,
        0.05,
    )
    assert (config.algorithm, config.target, config.bias) == ("minibatch-sequential", "no", False)
    assert config.data == str(Path("some/t.csv").absolute())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_files(encoding):
    assert load("# title\r\n\r\nα: 0.5\t# why\r\nseed:\t3\r\n".encode(encoding)).settings().items() >= {
        ("alpha", 0.5),
        ("seed", 3),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nalhpa: 1", "c.yaml, line 2: unknown key 'alhpa'. Did you mean 'alpha'"),
        ("alpha: 1\nalpha: 2", "line 2: 'alpha' is set twice.*line 1"),
        ("alpha: 1\nα: 2", "line 2: 'alpha' is set twice"),
        ("alpha: -1", "line 1: alpha must be a number above 0"),
        ("alpha: .inf", "alpha must be"),
        ("gamma: nan", "gamma must be"),
        ("epochs: 2.5", "epochs must be a whole number"),
        ("epochs: 1,000", "no commas"),
        ("alpha: [1, 2]", "sgdrun sweep"),
        ("algorithm: 1\nbatch_size: 60", "line 2: algorithm sgd takes one example"),
        ("dtype: flaot32", "Did you mean 'float32'"),
        ("alpha = 1", "'key: value'"),
        ("alpha: [1", "line 1"),
        ("name: !!python/object/apply:os.getcwd []", "plain values only"),
        ("a: &a [*a]", "aliases"),
        ("a: " + "[" * 5000, "nesting"),
        (
            "k0: &k0 [1, 1]\n" + "".join(f"k{i + 1}: &k{i + 1} [{f'*k{i},' * 30}]\n" for i in range(9)),
            "aliases",
        ),
    ],
)
def test_faults_are_named(text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def grid(text, *words):
    spec = load_sweep(write("s.yaml", text), split_inline(from_overrides(words, SWEEP_KEYS)))
    return [(config.batch_size, config.alpha, config.seed) for config in spec.configs]


def test_grids_cases_ranges_and_seeds():
    write("b.yaml", "alpha: 9\nbatch_size: 9\nseed: 9")
    assert grid("base: b.yaml\ngrid: {alpha: {from: 0.01, to: 1, count: 3}}") == [
        (9, 0.01, 9),
        (9, 0.1, 9),
        (9, 1, 9),
    ]
    assert grid("cases: [{B: 1, alpha: 2}, {B: 3, alpha: 4}]\nseeds: 2") == [
        (1, 2, 0),
        (1, 2, 1),
        (3, 4, 0),
        (3, 4, 1),
    ]
    assert grid("grid: {alpha: [1, 2]}\nseeds: [5]\ncases: [{base: b.yaml}]") == [(9, 1, 5), (9, 2, 5)]
    assert grid("grid: {alpha: [1, 2]}\nseeds: 3", "alpha=7", "B=1:100:3", "seed=4") == [
        (1, 7, 4),
        (10, 7, 4),
        (100, 7, 4),
    ]


def test_a_comma_in_a_columns_name_makes_no_list():
    assert len(grid("seeds: 1", "target=price, eur", "alpha=0.1,0.2")) == 2


def test_a_billion_runs_and_choosing_by_test_error_are_refused():
    with pytest.raises(InputError, match="1,000,000,000 runs"):
        grid("seeds: 1000", "alpha=1:2:1000", "gamma=1:2:1000")
    with pytest.raises(InputError, match="test error"):
        grid("rank_by: test_error")


WORDS = (
    "0 1 2 -1 0.5 010 1e-4 1e30 1e400 1e-320 nan auto all null true sgd adam momentum step cosine average "
    "random float32 softmax logistic least-squares comma .. ~nobody [] {} [1,2] {from:1} &a *a !!x 1:2:3 "
    "1,2 {alpha:1} [{}] \0 \udc80"
)
VALUES = st.sampled_from(WORDS.split()) | st.text(max_size=6)


@settings(max_examples=250)
@given(
    st.lists(
        st.tuples(st.sampled_from([*SWEEP_KEYS, *COMPARISON_KEYS, "<<", "- a", "  b"]), VALUES), max_size=4
    ),
    st.binary(max_size=3),
)
def test_any_file_loads_or_gets_a_clear_error(pairs, junk):
    text = "".join(f"{key}: {value.replace(':', ': ')}\n" for key, value in pairs).encode(
        errors="surrogateescape"
    )
    for content in (text, text + junk, b"methods: [{}, {}]\n" + text):
        path = write("fuzz.yaml", content)
        for loader in (load_config, load_sweep, load_comparison, load_tuning):
            with suppress(InputError):
                loader(path, {})
    assert path.read_bytes() == content


@settings(max_examples=250)
@given(
    st.sampled_from(["train", "sweep"]),
    st.lists(st.tuples(st.sampled_from(KEYS) | st.text(max_size=3), VALUES), max_size=2),
)
def test_any_override_works_or_exits_with_2(command, pairs):
    usual = {"data": write_idx_folder("tiny", 12), "epochs": 1}
    result = CliRunner().invoke(
        cli, [command, "--", *(f"{key}={value}" for key, value in (usual | dict(pairs)).items())]
    )
    assert result.exception is None or isinstance(result.exception, SystemExit), result.exception
    assert (
        result.exit_code == 0
        or "diverged" in result.stdout
        or (result.exit_code, result.stderr[:6]) == (2, "Error:")
    ), result.output
