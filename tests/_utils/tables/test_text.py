"""Numbers and times that were saved as text, held against the values that were written."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skbayes import TableEncoder


def column(cells):
    return pd.DataFrame({"it": cells})


def read(cells, fitted=None):
    """Return the values of the cells, with NaN where the encoder sees a gap."""
    encoder = TableEncoder().fit(column(cells if fitted is None else fitted))
    return encoder._encoder.read(column(cells))[:, 0]


def reading(cells):
    return TableEncoder().fit(column(cells)).summary()["read as"][0]


def seconds(*texts):
    return [pd.Timestamp(text, tz="UTC").timestamp() for text in texts]


def german(text):
    return text.translate(str.maketrans(".,", ",."))


NUMBER_FORMS = {
    "plain": "{:.2f}".format,
    "thousands": "{:,.2f}".format,
    "german": lambda v: german(f"{v:,.2f}") + " €",
    "french": lambda v: f"{v:,.2f}".replace(",", "\N{NARROW NO-BREAK SPACE}").replace(".", ","),
    "swiss": lambda v: f"CHF {v:,.2f}".replace(",", "'"),
    "accounting": lambda v: f"(£{-v:,.2f})" if v < 0 else f"£{v:,.2f}",
    "sign first": lambda v: f"{'-' * (v < 0)}R$ {abs(v):.2f}",
    "sign last": lambda v: f"{abs(v):.2f}{'-' * (v < 0)}",
    "minus": lambda v: f"{v:+.2f} °C".replace("-", "\N{MINUS SIGN}"),
    "dash": lambda v: f"{v:.2f}km/h".replace("-", "\N{EN DASH}"),
    "percent": lambda v: german(f"{v:.2f} %"),
    "exponent": "{:.9E}".format,
}


@pytest.mark.parametrize("form", NUMBER_FORMS)
@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=12))
def test_written_numbers_are_read_back(form, cents):
    values = np.array(cents) / 100
    cells = [NUMBER_FORMS[form](value) for value in values.tolist()]
    assert_allclose(read([*cells, "n.a."]), [*values, np.nan])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["950", "1,234", "12"], [950, 1234, 12]),
        (["950", "1.200", "12"], [950, 1200, 12]),
        (["2", "1.125", "3.375"], [2, 1.125, 3.375]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["12,34,567", "999"], [1234567, 999]),
        (["1,5", "2.5", "3"], [1.5, 2.5, 3]),
        (["5,- €", "7,50 EUR"], [5, 7.5]),
        (["$1.2M", "$950K", "$400"], [1.2e6, 950e3, 400]),
        (["1 day", "2 Days", "0", "7"], [1, 2, 0, 7]),
        (["85 m²", "120 m2"], [85, 120]),
        ([1.234, "2,5", None, "#REF!"], [1.234, 2.5, np.nan, np.nan]),
        ([" TRUE", "false", "?"], [1, 0, np.nan]),
        (["1 days 02:00:00", "-1 days +23:59:30", "0:00:01.5"], [93600, -30, 1.5]),
        ([" $1,200.00 ", " $-   ", "$40/-"], [1200, 0, 40]),
        (["%12", "%7,5"], [12, 7.5]),
        (["6.5 l/100km", "8 l/100km"], [6.5, 8]),
        ([*map(str, range(100, 160)), "05"], [*range(100, 160), 5]),
        (["12:30 AM", "1:05 pm"], [1800, 47100]),
        (["1:23.5", "2:04"], [83.5, 124]),
        (["58:10", "1:02:00"], [3490, 3720]),
    ],
)
def test_the_whole_column_settles_its_reading(cells, values):
    assert_allclose(read(cells), values)


DATE_FORMS = [
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y/%m/%d %H:%M",
    "%d.%m.%Y %H:%M",
    "%m/%d/%Y %I:%M %p",
    "%d-%m-%y %H:%M",
    "%B %d, %Y at %I:%M%p",
    "%a %b %d %H:%M:%S %Y",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%d-%b-%y %H:%M",
    "%a %d/%m/%Y - %H:%M",
    "%H:%M %d.%m.%Y.",
    "%Y%m%dT%H%M%S",
    "%d/%b/%Y:%H:%M:%S +0000",
    "%Y年%m月%d日 %H:%M",
    "%Y-%m-%d %H:%M:%S +0000 UTC",
]


@pytest.mark.parametrize("form", DATE_FORMS)
@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.datetimes(datetime(1990, 1, 1), datetime(2030, 1, 1)), max_size=10))
def test_written_dates_are_read_back(form, times):
    times = [t.replace(second=0, microsecond=0, tzinfo=UTC) for t in [*times, datetime(1999, 12, 31)]]
    cells = [time.strftime(form) for time in times]
    assert_array_equal(read([*cells, "TBC"]), [*(time.timestamp() for time in times), np.nan])


@pytest.mark.parametrize(
    ("cells", "dates"),
    [
        (["2024-03-05 10:00+02:00", "2024-03-05 10:00 EST"], ["2024-03-05 08:00", "2024-03-05 15:00"]),
        (["31/01/19", "28/02/19", "31/03/20"], ["2019-01-31", "2019-02-28", "2020-03-31"]),
        (["01-Jan-19", "01-Feb-20"], ["2019-01-01", "2020-02-01"]),
        (["Jan '19", "February-20"], ["2019-01-01", "2020-02-01"]),
        (["Mar-24", "Dec-23"], ["2024-03-01", "2023-12-01"]),
        (["2024-03", "11/2023", "May 2022"], ["2024-03-01", "2023-11-01", "2022-05-01"]),
        (["2024 Q2", "Q4 2023", "2024-W10"], ["2024-04-01", "2023-10-01", "2024-03-04"]),
        (["3rd March 2024", date(2024, 1, 2)], ["2024-03-03", "2024-01-02"]),
        (
            ["25/03/41", "01/02/68", "01/02/70", "02/03/04"],
            ["1941-03-25", "1968-02-01", "1970-02-01", "2004-03-02"],
        ),
        (["01/11/2023", "01/12/2023", "01/01/2024"], ["2023-11-01", "2023-12-01", "2024-01-01"]),
        (["11/01/2023", "12/01/2023", "01/01/2024"], ["2023-11-01", "2023-12-01", "2024-01-01"]),
    ],
)
def test_other_spellings_of_dates(cells, dates):
    assert_array_equal(read(cells), seconds(*dates))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["03.04.2021", "05.02.2021"], "2021-04-03 with the day first, and 2021-03-04 with the month first"),
        (["24-03-25", "24-04-13", "24-05-30"], "day first, and 2024-03-25 with the year first"),
        (["13/04/2021", "04/14/2021"], "day first in '13/04/2021', but not in '04/14/2021'"),
        (["24-Feb-05", "24-Feb-06", "23-Mar-28"], "day first, and 2024-02-05 with the year first"),
        (["1,234", "5.678"], "1234 with a decimal point, and 1.234 with a decimal comma"),
        (["1,234", "7"], "1234 with a decimal point, and 1.234 with a decimal comma"),
        (["2.125", "150"], "2.125 with a decimal point, and 2125 with a decimal comma"),
        (["500 g", "1.2 kg"], "mixes units: '500 g' and '1.2 kg'"),
        (["$5", "€6"], "mixes units"),
        (["950", "1.2k"], "mixes units"),
        (["12%", "0.15"], "0.15% or 15%"),
        ([*map(str, range(30)), "<5", "<5", ">40"], "also text such as '<5'"),
    ],
)
def test_what_can_be_read_in_two_ways_is_refused(cells, message):
    with pytest.raises(ValueError, match=f"Column 'it' of X .*{message}"):
        read(cells)


@pytest.mark.parametrize(
    "cells",
    [
        ["01234", "20095"],
        ["1st", "2nd", "3rd"],
        ["12A", "14C", "12", "3B"],
        ["0", "1", "2", "3+"],
        ["500 mg", "1 g"],
        ["50-", "55-", "60-"],
        ["March", "May 5"],
        ["May 17-21", "June 3-10"],
        ["s1", "s2", "A-3"],
        ["+", "-"],
        ["3G", "4G", "5G"],
        ["1 month", "3 months", "6 months"],
        ["1:10", "1:20", "1:50"],
        ["2009/10", "2010/11"],
        ["Mar-30", "Mar-31", "Apr-01"],
        ["yes", "no"],
    ],
)
def test_labels_that_resemble_numbers_stay_levels(cells):
    assert reading(cells * 5) == f"a category of {len(cells)} levels"


def test_a_declared_category_stays_one():
    assert reading(pd.Categorical(["1,5", "2,5", "1,5"])) == "a category of 2 levels"


def test_an_unusual_placeholder_is_a_gap_with_a_warning():
    cells = [*map(str, range(30)), "ask Kim"]
    for fitted in cells, cells[:-1], range(30):
        with pytest.warns(UserWarning, match="'it' of X holds numbers, so text such as 'ask Kim'"):
            assert_array_equal(read(cells, fitted), [*range(30), np.nan])


@pytest.mark.parametrize(
    ("fitted", "cells", "values"),
    [
        (["1.234,5", "2,5"], ["1.250", "#N/A", "-"], [1250, np.nan, np.nan]),
        (["25/03/2024"], ["01/02/2024", "2024-05-06"], seconds("2024-02-01", "2024-05-06")),
        (["12 kg", "15 kg"], [13.5], [13.5]),
        ([20000, 90000], ["$45,000"], [45000]),
        ([1000, 5000], ["1.200 €"], [1200]),
        ([1000, 5e6], ["1.2M"], [1.2e6]),
        ([-0.2, 1.5], ["5%"], [0.05]),
        (["3 days", "9 days"], [timedelta(hours=36)], [1.5]),
        (["3 days", "9 days"], ["1 days 12:00:00"], [1.5]),
        ([1.1, 1.9], ["1,250"], [1.25]),
        ([0.05, 0.9], ["12%"], [0.12]),
        ([5, 90], ["12%"], [12]),
        ([True, False], ["yes", "FALSE", "1"], [1, 0, 1]),
        ([date(1950, 1, 1), date(1960, 1, 1)], ["25/03/55", "?"], [*seconds("1955-03-25"), np.nan]),
        ([timedelta(hours=1), timedelta(days=5)], ["3 days", "4:30"], [259200, 16200]),
        ([timedelta(minutes=1), timedelta(minutes=6)], ["4:30"], [270]),
    ],
)
def test_new_rows_are_read_as_fit_settled(fitted, cells, values):
    assert_allclose(read(cells, fitted), values)


@pytest.mark.parametrize(
    ("fitted", "cells", "message"),
    [
        (["12 kg", "15 kg"], ["30 lb"], "mixes units"),
        (["1,200", "3,400"], ["1,5"], "does not fit '1,5'"),
        (["12%", "80%"], [0.12], "0.12% or 12%"),
        ([1, 5], ["1500 g"], "unclear what '1500 g' is"),
        ([2000, 2020], ["5 Jan"], "now holds text"),
        ([True, False], [37.5], "booleans in fit, but now holds numbers"),
        (["01/01/2024", "01/02/2024"], ["2025-01-01"], "is 2024-02-01 with the day first, and 2024-01-02"),
        ([0, 5000], ["1,234"], "two ways"),
        (["25/03/2024"], ["03/26/2024"], "read with the day first, but '03/26/2024' has the month first"),
        ([date(2024, 1, 1), date(2024, 9, 1)], ["03/04/2024"], "two ways"),
        (["03/04/2024", "04/04/2024"], ["05/06/2024"], "two ways"),
        (["03/04/2024", "04/04/2024"], [date(2024, 4, 5)], "two ways"),
    ],
)
def test_new_rows_that_contradict_fit_are_refused(fitted, cells, message):
    with pytest.raises(ValueError, match=f"Column 'it' of X .*{message}"):
        read(cells, fitted)


def test_the_summary_shows_the_reading():
    assert (
        reading(["1.200,5 €", "?"]) == "numbers from text such as '1.200,5 €'; decimal comma; in €; gaps: '?'"
    )
    assert reading(["3/25/2024"]) == "dates from text such as '3/25/2024'; month first"


@pytest.mark.filterwarnings("ignore:Column")
@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.text("0129.,-/:() %$eTMar'", max_size=11), min_size=1, max_size=5))
def test_any_text_is_read_or_refused_by_name(cells):
    try:
        array = TableEncoder().fit(column(cells)).transform(column(cells))
    except ValueError as error:
        assert str(error).startswith("Column 'it' of X")
    else:
        assert np.isfinite(array).all()
        assert_allclose(TableEncoder().fit_transform(column(cells[::-1]))[::-1], array)
