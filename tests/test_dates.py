"""Dates and times become a few features, however they are spelled."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from examples import QUICKLY, assert_same_examples, features, lines, notes, table
from helpers import write

import sgdrun
from sgdrun import InputError

START = datetime.datetime(2023, 1, 2)
DAYS = [START + datetime.timedelta(days=11 * i) for i in range(40)]
TIMES = [START + datetime.timedelta(hours=7 * i, minutes=i) for i in range(60)]


def dated(moments, spelling="%Y-%m-%d"):
    return lines(["day", "y"], *([f'"{moment:{spelling}}"', i + 0.5] for i, moment in enumerate(moments)))


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d %b %Y",
        "%B %d, %Y",
        "%d-%b-%y",
        "%a, %d %b %Y",
        "%F 00:00",
    ],
)
def test_spellings_of_days(spelling):
    assert_same_examples(table(dated(DAYS)), table(dated(DAYS, spelling)))


@pytest.mark.parametrize("spelling", ["%FT%H:%M:%SZ", "%m/%d/%Y %I:%M %p", "%F %H:%M:%S.000+02:00"])
def test_spellings_of_times(spelling):
    assert_same_examples(table(dated(TIMES, "%F %H:%M")), table(dated(TIMES, spelling)))


def test_the_features_are_those_of_the_calendar():
    prepared = table(dated(DAYS))
    columns = dict(zip(prepared.description.recipe.feature_names(), features(prepared).T, strict=True))
    assert len(columns) == 1 + 2 + 7
    assert columns["day: days"].tolist() == [(day - datetime.datetime(1970, 1, 1)).days for day in DAYS]
    assert columns["day=Sunday"].tolist() == [day.weekday() == 6 for day in DAYS]
    season = [np.sin(2 * np.pi * (day.timetuple().tm_yday - 1) / 365.25) for day in DAYS]
    assert columns["day: year sine"] == pytest.approx(season, abs=0.02)

    prepared = table(dated(TIMES, "%H:%M"))
    columns = dict(zip(prepared.description.recipe.feature_names(), features(prepared).T, strict=True))
    hours = np.array([time.hour + time.minute / 60 for time in TIMES])
    assert columns["day: day cosine"] == pytest.approx(np.cos(2 * np.pi * hours / 24), abs=1e-9)


def test_a_trend_goes_on_past_the_last_day_from_text_and_from_parsed_dates():
    days = [START + datetime.timedelta(days=i) for i in range(100)]
    run = sgdrun.train(data=write("t.csv", dated(days)), target="y", alpha=0.2, **QUICKLY | {"epochs": 300})
    later = START + datetime.timedelta(days=110)
    for new in (
        write("new.csv", f"day\n{later:%d %b %Y}\n"),
        pd.DataFrame({"day": [later]}),
        pd.DataFrame({"day": [pd.Timestamp(later, tz=datetime.timezone(datetime.timedelta(hours=9)))]}),
        pl.DataFrame({"day": [later.date()]}),
    ):
        assert run.predict(new) == pytest.approx([110.5], abs=0.01)


def test_the_order_of_day_and_month_is_shown_given_or_as_in_training():
    early = [day for day in DAYS if day.day <= 12]
    with pytest.raises(InputError, match=r"line 2, column 'day': '02/01/2023'.*date_order=day-first"):
        table(dated(early, "%d/%m/%Y"))
    assert_same_examples(table(dated(early)), table(dated(early, "%d/%m/%Y"), date_order="day-first"))
    run = sgdrun.train(data=write("t.csv", dated(DAYS, "%d/%m/%Y")), target="y", **QUICKLY)
    expected = run.predict(write("new.csv", "day\n2023-04-03\n"))[0]
    assert run.predict(write("new.csv", "day\n03/04/2023\n"))[0] == expected
    assert run.predict(write("new.csv", "day\n04/03/2023\n04/25/2023\n"))[0] == pytest.approx(expected)


@pytest.mark.parametrize("cell", ["2023-02-30", "soon", "12:30"])
def test_a_cell_that_is_no_date_is_named(cell):
    with pytest.raises(InputError, match=f"line 42, column 'day': '{cell}' is not a date"):
        table(dated(DAYS) + f"{cell},1\n")


def test_dates_may_be_missing_in_new_input_but_not_be_mere_times():
    run = sgdrun.train(data=write("t.csv", dated(DAYS)), target="y", **QUICKLY)
    for new in (
        write("new.csv", "day\nNA\n"),
        pd.DataFrame({"day": [np.nan]}),
        pl.DataFrame({"day": [None]}),
    ):
        assert run.predict(new) == pytest.approx([20], abs=2)
    with pytest.raises(InputError, match="the training data has dates there"):
        run.predict(write("new.csv", "day\n12:30\n"))


def test_split_last_holds_out_the_latest_rows():
    last = {"split": "last", "test_fraction": 0.2, "validation_fraction": 0.25}
    in_order, newest_first = table(dated(DAYS), **last), table(dated(DAYS[::-1]), **last)
    assert in_order.splits["test"].y.tolist() == [i + 0.5 for i in range(32, 40)]
    assert in_order.splits["validation"].y.tolist() == [i + 0.5 for i in range(24, 32)]
    assert newest_first.splits["test"].y.tolist() == [i + 0.5 for i in range(8)]
    assert "latest rows by day" in notes(newest_first)
    without_dates = table(lines(["x", "y"], *([-i, i + 0.5] for i in range(10))), **last)
    assert without_dates.splits["test"].y.tolist() == [8.5, 9.5]
