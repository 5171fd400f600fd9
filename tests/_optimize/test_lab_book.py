"""``tell`` with a frame, as people fill it in and spreadsheets save it."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest

from skbayes import BayesianOptimizer, Integer, Real

SPACE = {"heat": Real(20, 80, step=0.5), "stirs": Integer(1, 9), "solvent": ["water", "Ethanol", None]}
BOOK = """who,heat,stirs,solvent,yield,purity
A,20.5,1,water,61.5,0.97
B,60,4,Ethanol,80,0.9
,,,,,
A,45,9,None,failed,
B,70,2,water,72.25,
A,33,5,Ethanol,,
"""
HISTORY = [
    ({"heat": 20.5, "solvent": "water", "stirs": 1}, {"yield": 61.5, "purity": 0.97}),
    ({"heat": 60.0, "solvent": "Ethanol", "stirs": 4}, {"yield": 80.0, "purity": 0.9}),
    ({"heat": 45.0, "solvent": None, "stirs": 9}, {"yield": np.nan}),
    ({"heat": 70.0, "solvent": "water", "stirs": 2}, {"yield": 72.25}),
]


def read(text=BOOK, **options):
    return pd.read_csv(io.StringIO(text), **options)


def told(*frames, **options):
    optimizer = BayesianOptimizer(
        SPACE, {"yield": "maximize"}, constraints={"purity": (0.95, None)}, random_state=0
    )
    for frame in frames:
        optimizer.tell(frame, **options)
    return optimizer


EUROPEAN = BOOK.replace(",", ";").replace(".", ",")
FORMS = {
    "plain": read,
    "text": lambda: read(dtype=str, keep_default_na=False),
    "nullable": lambda: read().convert_dtypes(),
    "categories": lambda: read(dtype="category"),
    "float32": lambda: read().astype({"purity": "float32", "heat": "float32"}),
    "padded": lambda: read(BOOK.replace(",", " , ")),
    "capitals": lambda: read(BOOK.upper()),
    "decimal commas": lambda: read(EUROPEAN, sep=";", decimal=","),
    "decimal commas, unannounced": lambda: read(EUROPEAN, sep=";"),
    "units in the headers": lambda: read(BOOK.replace("heat", "Heat (°C)").replace("yield", "Yield [%]")),
    "units in the cells": lambda: read(BOOK.replace("20.5", "20.5 °C").replace("72.25", "72.25%")),
    "placeholders": lambda: read(BOOK.replace("Ethanol,,", "Ethanol,pending,-")),
    "polars": lambda: pytest.importorskip("polars").read_csv(io.StringIO(BOOK)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_book_gives_the_same_runs(form):
    optimizer = told(FORMS[form]())
    np.testing.assert_equal(optimizer.history_, HISTORY)
    assert repr(optimizer) == "<BayesianOptimizer: 4 results, 1 pending>"
    assert optimizer.best_params_ == HISTORY[0][0]


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        ("72.25", "not detected", "Row 4, column 'yield': 'not detected' is not a number"),
        ("72.25", "72 spilt", "Row 4, column 'yield': '72 spilt' is not a number"),
        ("72.25", "<72", "Row 4, column 'yield': '<72' is not a number"),
        ("20.5,1,water,61.5,0.97\nB,60,", "20.5 C,1,water,61.5,0.97\nB,60 F,", "Column 'heat' mixes units"),
        ("B,70", "B,95", "Row 4, column 'heat'.*outside='keep'"),
        ("B,70", "B,70.2", "Row 4, column 'heat'"),
        ("B,70", "B,", "Row 4, column 'heat': the cell is empty"),
        ("2,water", "2,watr", "Row 4, column 'solvent'"),
        (",purity", ",pure", "no column 'purity'"),
        (",", ";", "no column 'heat'.*separator"),
    ],
)
def test_a_bad_cell_is_named_and_nothing_is_taken(good, bad, message):
    optimizer = told()
    before = pickle.dumps(optimizer)
    with pytest.raises(ValueError, match=message):
        optimizer.tell(read(BOOK.replace(good, bad)))
    assert pickle.dumps(optimizer) == before


def test_choices_that_a_file_writes_in_its_own_way():
    optimizer = BayesianOptimizer({"dry": [True, False], "base": ["None", "KOH"]})
    book = "dry,base,value\nYes,None,1\nno,KOH,2"
    with pytest.raises(ValueError, match=r"Row 0, column 'base'.*'None'.*keep_default_na=False"):
        optimizer.tell(read(book))
    optimizer.tell(read(book, keep_default_na=False))
    assert optimizer.history_ == [({"dry": True, "base": "None"}, 1), ({"dry": False, "base": "KOH"}, 2)]


def test_records_are_not_taken_for_a_book():
    with pytest.raises(ValueError, match="make it a DataFrame"):
        told(read().to_dict("records"))


def test_a_growing_book_can_be_told_again():
    later = (
        BOOK.replace("72.25,", "72.25,0.96").replace("Ethanol,,", "Ethanol,50,1") + "B,60,4,Ethanol,80,0.9"
    )
    optimizer = told(read(), read(), read(later), read(later))
    np.testing.assert_equal(optimizer.history_, told(read(later)).history_)
    assert repr(optimizer) == "<BayesianOptimizer: 6 results, 0 pending>" and optimizer.best_value_ == 72.25


def test_a_late_outcome_completes_its_result():
    optimizer, params = told(), HISTORY[0][0]
    for result in [{"yield": 60}, {"yield": 65}, {"yield": 60, "purity": 0.99}]:
        optimizer.tell(params, result)
    assert [result for _, result in optimizer.history_] == [{"yield": 60, "purity": 0.99}, {"yield": 65}]


EDITS = {
    "a reading": lambda book: book.replace(61.5, 65.1).replace("61.5", "65.1"),
    "a setting": lambda book: book.replace(20.5, 25),
    "a cleared reading": lambda book: book.replace("80", None).replace(0.9, np.nan),
    "a deleted run": lambda book: book.drop(1),
    "the first run deleted": lambda book: book[1:],
    "a deleted pending row": lambda book: book[:-1],
    "a deleted and a new run": lambda book: pd.concat([book.drop(1), book[1:2].assign(heat=22, purity=0.5)]),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_book_replaces_what_it_said_before(edit):
    edited = EDITS[edit](read())
    optimizer, fresh = pickle.loads(pickle.dumps(told(read()))), told(edited)
    for each in (optimizer, fresh):
        each.tell({"heat": 30, "stirs": 3, "solvent": "water"}, {"yield": 1, "purity": 0.5})
    optimizer.tell(edited)
    assert sorted(map(repr, optimizer.history_)) == sorted(map(repr, fresh.history_))
    assert repr(optimizer) == repr(fresh)


def runs(start, stop, shift=0.0):
    x = np.arange(start, stop)
    return pd.DataFrame({"x": x / 7, "value": np.sqrt(x) + shift}, index=x)


@pytest.mark.parametrize(
    ("frames", "n_results"),
    [
        ([runs(0, 4), runs(4, 8), runs(0, 4)], 8),  # a sheet for each day
        ([runs(0, 4), runs(0, 4, 0.1)], 8),  # replicates on a sheet of their own
        ([runs(0, 4), runs(4, 8), runs(0, 9)], 9),  # the sheets joined
        ([runs(0, 6), runs(1, 7), runs(2, 8)], 8),  # the tail of a growing book
        ([runs(0, 4), runs(0, 4).assign(value=np.nan)], 4),  # replicates that are planned
    ],
)
def test_other_sheets_delete_nothing(frames, n_results):
    optimizer = BayesianOptimizer({"x": Real(0, 2)})
    for frame in frames:
        optimizer.tell(frame)
    assert len(optimizer.history_) == n_results


def test_the_tail_of_a_polars_book_deletes_nothing():
    book = pytest.importorskip("polars").DataFrame(runs(0, 7).to_dict("list"))
    optimizer = BayesianOptimizer({"x": Real(0, 2)})
    optimizer.tell(book.head(6))
    with pytest.warns(UserWarning, match="Those runs are kept"):
        optimizer.tell(book.tail(6))
    assert len(optimizer.history_) == 7


def test_a_tail_whose_index_was_reset_deletes_nothing():
    optimizer = BayesianOptimizer({"x": Real(0, 2)})
    optimizer.tell(runs(0, 6))
    with pytest.warns(UserWarning, match="Those runs are kept"):
        optimizer.tell(runs(0, 7).tail(6).reset_index(drop=True))
    assert len(optimizer.history_) == 7


def test_a_small_part_of_a_book_deletes_nothing_and_says_so():
    optimizer = BayesianOptimizer({"x": Real(0, 2)})
    optimizer.tell(runs(0, 9))
    with pytest.warns(UserWarning, match="all earlier runs are kept"):
        optimizer.tell(runs(0, 3))
    assert len(optimizer.history_) == 9


def test_a_book_corrects_but_keeps_results_that_were_told_apart():
    optimizer, book = BayesianOptimizer({"x": Real(0, 2)}), runs(0, 6)
    optimizer.tell(book[["x"]], book["value"].tolist())
    optimizer.tell(book[:5].replace(1.0, 1.5))
    assert [value for _, value in optimizer.history_] == book["value"].replace(1.0, 1.5).tolist()


@pytest.mark.parametrize(
    "header",
    ["x,y,y,y", "x,y 1,y 2,y 3", "x,Y (%),Y (%),Y (%)", "x,y,y_2,y_3", "x,y rep1 (g),y rep2 (g),y rep3 (g)"],
)
@pytest.mark.parametrize("library", ["pandas", "polars", "pandas, as written"])
def test_repeated_columns_are_replicates(header, library):
    text = header + "\n0,1,2,3\n1,,5,\n2,,,\n"
    book = pytest.importorskip("polars").read_csv(io.StringIO(text)) if library == "polars" else read(text)
    book = book.set_axis(header.split(","), axis=1) if "written" in library else book
    optimizer = BayesianOptimizer({"x": Real(0, 2)}, {"y": "minimize"})
    for _ in range(2):
        optimizer.tell(book)
    assert optimizer.history_ == [({"x": x}, {"y": y}) for x, y in [(0, 1), (0, 2), (0, 3), (1, 5)]]
    assert repr(optimizer) == "<BayesianOptimizer: 4 results, 1 pending>"


def test_columns_that_only_look_alike_are_kept_apart():
    optimizer = BayesianOptimizer({"x": Real(0, 9), "x_2": Real(0, 9)}, {"CO": "minimize"})
    optimizer.tell(read("x,x_2,CO2,CO,CO (predicted),co\n1,2,3,4,5,6"))
    assert optimizer.history_ == [({"x": 1, "x_2": 2}, {"CO": 4})]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x (g),x (kg),value\n1,2,3", "any could be 'x'"),
        ("x (g),value\n1 kg,3\n2 kg,4", r"Row 0, column 'x \(g\)'"),
        ("x,x,value\n1,2,3", "2 columns named 'x'"),
        ('x,value\n1,"1,250"\n2,"1,375"', "two ways"),
    ],
)
def test_what_can_be_read_in_two_ways_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        BayesianOptimizer({"x": Real(0, 9)}).tell(read(text))


def test_all_bad_cells_are_reported_at_once():
    with pytest.raises(ValueError, match="Nothing was recorded") as caught:
        told(read(BOOK.replace("20.5,1,water", ",0,watr").replace("72.25", "good")))
    places = {line.split(":")[0] for line in str(caught.value).splitlines()[:-1]}
    assert places == {"Row 4, column 'yield'", *(f"Row 0, column {name!r}" for name in SPACE)}


def test_a_second_file_may_repeat_a_setting():
    assert len(told(read()[:1], read(BOOK.replace("61.5", "63"))[:1]).history_) == 2


def test_rounded_settings_settle_their_proposals():
    optimizer = BayesianOptimizer({"x": Real(0, 100)}, random_state=0)
    optimizer.tell(pd.DataFrame(optimizer.ask(3)).round().assign(cost=[1, 2, None]), "cost")
    assert repr(optimizer) == "<BayesianOptimizer: 2 results, 1 pending>"


def test_runs_beyond_the_bounds_inform_but_never_win():
    x = np.array([-0.6, -0.4, -0.2, 1.2, 1.4, 1.6, 0.9])
    optimizer = BayesianOptimizer({"x": Real(0, 1)}, random_state=0)
    optimizer.tell(pd.DataFrame({"x": x, "value": 3 * x}), outside="keep")
    assert optimizer.best_params_ == {"x": 0.9} and optimizer.recommend() == {"x": 0}
    assert optimizer.predict({"x": 0.1}) == pytest.approx(0.3, abs=0.15)
    assert all(0 <= params["x"] <= 1 for params in optimizer.ask(3))


def test_a_column_of_standard_deviations():
    book = pd.DataFrame({"x": [0, 0.5, 0.5, 1], "y": [0, 1, 9, 2], "error": [0.01, 0.01, 50, 0.01]})
    optimizer = BayesianOptimizer({"x": Real(0, 1)})
    optimizer.tell(book, "y", std="error")
    assert optimizer.predict({"x": 0.5}, return_std=True) == pytest.approx((1, 0.01), rel=0.05)


def test_the_summary_is_a_book_again():
    summary = told(read()).summary()
    history = summary.to_frame()
    assert list(history["status"]) == ["best", "infeasible", "failed", "done", "pending"]
    pd.testing.assert_frame_equal(told(read(history.to_csv())).summary().to_frame(), history)
    assert summary.to_frame("parameters")["importance"].sum() == pytest.approx(1)
    assert "Ethanol" in repr(summary) and "<table>" in summary._repr_html_()
    assert "no recommendation" in repr(told().summary())


@pytest.mark.parametrize("digits", ["%.9g", "%.15g"])
def test_a_bound_that_lost_digits_in_a_file_is_that_bound(digits):
    optimizer = BayesianOptimizer({"x": Real(1 / 3, 2 / 3)})
    book = pd.DataFrame({"x": [1 / 3, 2 / 3], "value": [1, 2]})
    optimizer.tell(read(book.to_csv(float_format=digits)))
    assert optimizer.history_ == [({"x": 1 / 3}, 1), ({"x": 2 / 3}, 2)]
    with pytest.raises(ValueError, match="Row 0, column 'x'"):
        optimizer.tell(read("x,value\n0.3333,1"))


def test_a_book_that_comes_back_rounded_replaces_itself():
    optimizer = BayesianOptimizer({"x": Real(0, 1)})
    book = pd.DataFrame({"x": [1 / 7, 3 / 7, 5 / 7], "value": [1 / 3, np.inf, 5.03]})
    optimizer.tell(book)
    optimizer.tell(book[2:].assign(value=5.0))  # a repeat on a sheet of its own
    optimizer.tell(book.round(3))
    assert [value for _, value in optimizer.history_] == [0.333, np.inf, 5.03, 5.0]


@pytest.mark.parametrize("column", ["heat", "yield"])
@pytest.mark.parametrize("dtype", ["m8[s]", "m8[ns]", "M8[ns]"])
def test_a_column_of_times_is_not_read_as_numbers(column, dtype):
    with pytest.raises(ValueError, match=f"Row 0, column '{column}'"):
        told(read()[:1].assign(**{column: np.array([30], dtype=dtype)}))


def test_the_lack_of_a_best_result_gets_its_true_reason():
    optimizer = told(read("heat,stirs,solvent,yield,purity\n90,1,water,60,0.97"), outside="keep")
    with pytest.raises(AttributeError, match="for a setting in the space"):
        _ = optimizer.best_params_
    optimizer.tell([HISTORY[0][0]] * 2, [{"yield": 60}, {"purity": 0.97}])
    with pytest.raises(AttributeError, match=r"has a value for 'yield'.*whole dict"):
        _ = optimizer.best_params_


def test_a_std_of_zero_serves_all_outcomes():
    by_name = told(read(), std={"yield": 0, "purity": 0})
    assert pickle.dumps(told(read(), std=0)) == pickle.dumps(by_name)


def test_predict_refuses_a_frame_without_rows():
    with pytest.raises(ValueError, match="params is empty"):
        told(read()).predict(read()[:0])


def test_a_column_called_column_names_is_not_taken_for_the_headers():
    np.testing.assert_equal(told(read().assign(column_names="note")).history_, HISTORY)


def test_summary_refuses_a_coverage_of_nan():
    with pytest.raises(ValueError, match="coverage is NaN"):
        told(read()).summary(coverage=np.nan)
