import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure

import covdesc
from covdesc import plot
from tests import samples

NAMES = {
    "fine": "<script>alert(1)</script>",
    "coarse": r"$\broken{$ 木",
    "streaked": '_"><img src=x>',
}


@pytest.fixture(scope="module")
def scores():
    pictures, labels = samples.surfaces(14)
    labels[0] = "coarse"
    data = covdesc.Dataset.of(pictures, [NAMES[label] for label in labels])
    return covdesc.evaluate(data, good=NAMES["fine"])


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.sources += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_labels_stay_text(scores, tmp_path):
    plot.write_report(scores, tmp_path / "r.html")
    page = Page((tmp_path / "r.html").read_text("utf-8"))
    assert "script" not in page.tags
    assert all(source.startswith("data:image/") for source in page.sources)
    assert all(name in page.text for name in NAMES.values())
    assert re.search(r"item 0\b", page.text)
    drawings = [base64.b64decode(s.partition(",")[2]) for s in page.sources if "svg" in s[:20]]
    assert len(drawings) == 4
    assert set(NAMES.values()) <= set(ElementTree.fromstring(drawings[1]).itertext())


def test_the_wrong_label_is_the_worst_mistake(scores):
    assert scores.mistakes() == [0]


@pytest.mark.parametrize(
    "draw", [plot.confusion_matrix, plot.calibration, plot.data_map, plot.tradeoff]
)
def test_plots_take_and_return_axes(scores, draw):
    ax = Figure().add_subplot()
    assert draw(scores, ax=ax) is ax
    assert ax.has_data()
