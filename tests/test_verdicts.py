"""The search, the statistics and the tables, on made-up results."""

import math
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sgdrun.digits import with_margins
from sgdrun.studies.lattice import Axis, Lattice, Score
from sgdrun.studies.table import Table
from sgdrun.studies.verdict import is_clearly_worse

FACTOR = 2**0.25


def search(score, *axes):
    lattice = Lattice(axes, FACTOR, lambda values: score(*values))
    rounds = lattice.descend()
    try:
        while True:
            next(rounds)
    except StopIteration as end:
        return lattice.values(end.value)


def alpha_from(exponent):
    return Axis("alpha", 10**exponent, 1e-30, 1e30, FACTOR)


@given(st.floats(-12, 6), st.floats(-12, 6), st.floats(-5, 2), st.integers(0, 999))
def test_two_starts_end_alike_across_plateaus_noise_and_divergence(first, second, best, seed):
    def score(alpha):
        if alpha > 30 * 10**best:
            return Score(1.0, (math.inf,), math.inf)
        loss = 2 - 1 / (1 + abs(math.log10(alpha) - best))
        noise = np.random.RandomState([seed, hash(alpha) % 2**32]).rand() if loss < 1.7 else 0
        return Score(0.0, (round(loss + 0.3 * noise, 1),), loss)  # an error on ten rows

    assert search(score, alpha_from(first)) == search(score, alpha_from(second))


@given(st.floats(-6, 2), st.floats(0.5, 0.99))
def test_the_search_follows_the_ridge_of_alpha_and_beta(start, best):
    def score(alpha, beta):
        loss = 10 * math.log(alpha / (1 - beta)) ** 2 + math.log((1 - beta) / (1 - best)) ** 2
        return Score(0.0, (loss,), loss)

    alpha, beta = search(score, alpha_from(start), Axis("beta", 0.9, 0, 0.9999, FACTOR, memory=True))
    assert (alpha, 1 - beta) == pytest.approx((1 - best, 1 - best), rel=0.2)


def test_equal_methods_are_told_apart_once_in_twenty():
    samples = np.random.RandomState(0).randn(2000, 2, 5).tolist()
    found = [is_clearly_worse(a, b) or is_clearly_worse(b, a) for a, b in samples]
    assert found == list(stats.ttest_rel(*np.swapaxes(samples, 0, 1), axis=1).pvalue < 0.05)
    assert 0.035 < np.mean(found) < 0.065


@pytest.mark.parametrize("seeds", [2, 5, 10])
def test_failures_count_as_in_fishers_test_and_always_loses_to_never(seeds):
    for own in range(seeds + 1):
        for other in range(seeds + 1):
            outcomes = [[math.inf] * failed + [1.0] * (seeds - failed) for failed in (own, other)]
            p = stats.fisher_exact([[own, seeds - own], [other, seeds - other]], "greater").pvalue
            assert is_clearly_worse(*outcomes) == (p < 0.025 or (own, other) == (seeds, 0))


def test_a_failure_neither_hides_a_loss_nor_buys_a_win():
    slow, quick = [9.0, 9.1, 9.2, 9.0, 9.1], [1.0, 1.1, 1.2, 1.0, 1.1]
    assert is_clearly_worse([*slow[:4], math.inf], quick)
    assert not is_clearly_worse(slow, [*quick[:4], math.inf])


def test_tables_have_the_digits_that_the_differences_need():
    means = [0.21371042, 0.21371011]
    assert with_margins(means, [1.1e-7, 2e-7], False) == ["0.2137104 ± 1.1e-07", "0.2137101 ± 2.0e-07"]
    assert with_margins([0.5, 0.25, math.nan], [math.nan] * 3, False) == ["0.50000", "0.25000", "-"]
    assert with_margins([0.08271, 0.08274], [math.nan] * 2, True) == ["8.271%", "8.274%"]


def test_names_stay_text_in_every_form_of_a_table():
    table = Table(
        ["method", "α"], [[r"*a_b* | $x$ <i>&\input{f}%", "-0.5 ± 0.1"], ["[b]--\nc", "2"]], ["x\ny"]
    )
    assert table.markdown().splitlines()[1:4] == [
        "| --- | ---: |",
        r"| \*a_b\* \| \$x\$ \<i\>\&\\input{f}% | -0.5 ± 0.1 |",
        r"| \[b\]-- c | 2 |",
    ]
    assert re.findall(r"(?m)^.* \\\\$", table.latex()) == [
        r"method & $\alpha$ \\",
        r"{*}a\_b{*} \textbar{} \$x\$ \textless{}i\textgreater{}\&\textbackslash{}input\{f\}\%"
        r" & $-$0.5 $\pm$ 0.1 \\",
        r"{[}b]-{}- c & 2 \\",
    ]
    cells = ElementTree.fromstring(table._repr_html_()).iter("td")
    assert [cell.text for cell in cells] == [cell for row in table.rows for cell in row]
