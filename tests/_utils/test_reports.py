"""Tables as text and as HTML."""

import sys

import pytest

from skbayes._utils.reports import Report, Table


def test_a_narrow_interval_shows_its_width():
    table = Table("", {"mean": [1e7 + 0.5, 1 / 3], "lower": [1e7 + 0.4, 0.0], "upper": [1e7 + 0.6, 1.0]})
    assert repr(table).split()[3:] == ["10000000.5", "10000000.4", "10000000.6", "0.3333", "0", "1"]


def test_users_text_stays_text():
    html = Table("<i>", {"<b>": ["<script>$1 or $2"]})._repr_html_()
    assert "<i>" not in html and "<script>" not in html
    assert "&lt;script&gt;<span>$</span>1" in html


def test_a_frame_holds_the_whole_first_table():
    columns = {"name": [f"x{i}" for i in range(100)], "mean": [i / 3 for i in range(100)]}
    report = Report("", ["A note.", Table("", columns), Table("", {"other": [1]})])
    assert report.to_frame().to_dict("list") == columns


def test_a_frame_without_pandas_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        Table("", {"a": [1]}).to_frame()
