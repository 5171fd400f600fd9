import io
from xml.etree import ElementTree

import pytest
from matplotlib import pyplot as plt


@pytest.fixture(autouse=True)
def close_figures():
    plt.switch_backend("agg")
    plt.close("all")
    yield
    plt.close("all")


@pytest.fixture
def printed():
    """Render a figure, and return its texts as they are printed."""

    def render(ax):
        with plt.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(buffer := io.StringIO(), format="svg")
        return [
            "".join(node.itertext()).strip()
            for node in ElementTree.fromstring(buffer.getvalue()).findall(".//{*}text")
        ]

    return render


@pytest.fixture
def drawn():
    """Return the artist that carries a label."""
    return lambda ax, name: next(artist for artist in ax.get_children() if artist.get_label() == name)
