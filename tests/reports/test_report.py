import getpass
import html.parser
import socket
import urllib.parse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pypdf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from support.drawn_fits import DATA, LABELS, STAN, grouped, line

import instan

MARKUP = '<img src=x onerror=y> $a_$ #import "b" *c* _d_ `e` [f](g) @h \\ &lt; | ~~i~~ <!--'
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]
        assert not any(name.startswith("on") for name, _ in attributes)

    def handle_data(self, text):
        self.text += text


def page(path):
    text = path.read_text("utf-8")
    return Page(MARKDOWN.render(text) if path.suffix == ".md" else text)


def read(path):
    """The text that a reader sees, without its spaces."""
    if path.suffix == ".pdf":
        return squeezed("".join(each.extract_text() for each in pypdf.PdfReader(path).pages))
    return squeezed(page(path).text)


def squeezed(text):
    return "".join(text.split())


@pytest.fixture(scope="module", params=["html", "md", "pdf"])
def written(request, tmp_path_factory):
    figure = Figure((2, 1))
    sections = {
        f"heading {MARKUP}": [
            f"first {MARKUP}\n\n# second\n\n- third",
            pd.DataFrame({"<b>": [1.23456]}, index=["`|*x*"]),
            (figure, f"caption {MARKUP}"),
            line().probability("b > 2"),
        ],
        "<i>line": "A paragraph of its own.",
    }
    fits = {"<i>line": line(), "$grouped_": grouped()}
    path = tmp_path_factory.mktemp("report") / f"my (first) report.{request.param}"
    before = plt.get_fignums()
    assert instan.report(fits, path, title="<title>$", sections=sections, plots="forest") == path
    assert plt.get_fignums() == before
    return path


def test_users_text_comes_back_as_it_went_in(written):
    text = read(written)
    wanted = [f"{place} {MARKUP}" for place in ("heading", "first", "caption")]
    wanted += ["<title>$", "# second", "- third", "<b>", "`|*x*", "$grouped_"]
    wanted += ["<i>line A paragraph of its own. Model", STAN.split("//")[1].split("\n")[0]]
    for each in [*wanted, *(f"a[{label}]" for label in LABELS)]:
        assert squeezed(each) in text


def test_it_has_the_run_the_estimates_and_the_comparison(written):
    text, fit = read(written), line()
    row = fit.summary("b", prob=0.9).shown().iloc[0]
    scores = instan.compare({"x": fit, "y": grouped()}, func="PSIS").shown().loc["x"]
    wanted = ["4 chains of 1,000 draws, seed 1", "No divergent", "passed its convergence checks"]
    wanted += ["b" + "".join(row), "<i>line" + "".join(scores), "mu has 30 cells", "Exponential"]
    for each in [*wanted, str(fit.probability("b > 2"))]:
        assert squeezed(each) in text


def test_it_needs_nothing_from_elsewhere(written):
    if written.suffix == ".pdf":
        pages = pypdf.PdfReader(written).pages
        assert not any("/Annots" in each for each in pages)
        assert sum(len(each.images) for each in pages) >= 4
        return
    found = page(written)
    assert not {"script", "link", "iframe", "em", "s", "b", "i"} & set(found.tags)
    assert found.tags.count("img") == 4
    for address in found.addresses:
        if written.suffix == ".md":
            assert (written.parent / urllib.parse.unquote(address)).read_bytes()[1:4] == b"PNG"
        else:
            assert address.startswith(("#", "data:image/png;"))


@pytest.mark.parametrize("suffix", ["html", "md", "pdf"])
def test_it_names_no_user_machine_or_folder(suffix, tmp_path):
    folder = tmp_path / "ada_lovelace"
    folder.mkdir()
    (folder / "part.stan").write_text(STAN)
    (tmp_path / "main.stan").write_text('#include "ada_lovelace/part.stan"\n')
    fit = instan.Model(tmp_path / "main.stan").sample(DATA, seed=1)
    faults = instan.check('#include "absent.stan"\n', folder / "bad.stan")
    path = instan.report(fit, folder / f"r.{suffix}", text=faults, plots=False)
    text = read(path)
    assert "bad.stan" in text and "vector[N]mu" in text
    if suffix == "pdf":
        reader = pypdf.PdfReader(path)
        assert set(reader.metadata) <= {"/Title", "/Creator", "/Producer"}
        text += str(reader.metadata) + reader.xmp_metadata.stream.get_data().decode()
    names = ["ada_lovelace", tmp_path.name, getpass.getuser(), socket.gethostname()]
    assert not [name for name in names if len(name) > 3 and name in text]


@pytest.mark.parametrize("suffix", ["html", "md", "pdf"])
def test_an_odd_name_in_a_formula_stays_a_name(suffix, tmp_path):
    name = "<b>$#panic()}"
    model = instan.ulam(f"`{name}` ~ dnorm(a, 1), a ~ dnorm(0, 1)", {name: [1.5]}, sample=False)
    path = instan.report({}, tmp_path / f"r.{suffix}", text=model)
    assert name in read(path)
    if suffix != "pdf":
        assert "b" not in page(path).tags


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from([*"\\`*_{}[]()<>#+-.!|&~$=:1a ", "amp;", "1."]), min_size=1))
def test_any_paragraph_survives_markdown(tmp_path_factory, pieces):
    text = " ".join("".join(pieces).split()) or "a"
    path = instan.report({}, tmp_path_factory.getbasetemp() / "any.md", title=text, text=text)
    found = page(path)
    assert (found.tags, found.text) == (["h1", "p"], f"{text}\n{text}\n")


def test_a_bad_run_says_so_and_shows_its_divergences(tmp_path):
    fit = line().posterior.sample(seed=1, iter_warmup=0, step_size=50, iter_sampling=50)
    text = read(instan.report(fit, tmp_path / "r.html", plots=["energy"]))
    wanted = ["Do not trust", "step_size=50", f"{fit.divergences.sum()} divergent", "Pairs of"]
    assert all(squeezed(each) in text for each in wanted)


def test_only_fits_to_the_same_observations_are_compared(tmp_path):
    other = line().posterior.model.sample(DATA | {"y": DATA["y"] + 1}, seed=1)
    mixture = "y ~ mixture(0.5, dnorm(a, 1), dnorm(a, 3)), a ~ dnorm(0, 1)"
    fits = {"alone": other, "one": line(), "two": instan.ulam(mixture, DATA, seed=1)}
    compared = read(instan.report(fits, tmp_path / "r.md", plots=False)).split("Comparison")[1]
    assert [name in compared for name in fits] == [False, True, True]


def test_every_kind_of_draws_can_be_reported(tmp_path):
    posterior = line().posterior
    line().save_csvfiles(tmp_path / "csv")
    fits = {
        "csv": instan.load(tmp_path / "csv"),
        "laplace": posterior.laplace_sample(seed=1),
        "quap": instan.quap(grouped()),
        "prior": line().prior(seed=1),
        "walk": instan.metropolis(lambda b: -(b["b"] ** 2), {"b": 0.0}, _step, seed=1),
    }
    path = instan.report(fits, tmp_path / "r.html", pars="b")
    assert page(path).tags.count("h2") == 5 + 1
    assert page(path).tags.count("img") >= 9


def _step(state, rng):
    return {"b": state["b"] + rng.normal()}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "r.docx"}, "ends in .html"),
        ({"path": "absent/r.html"}, "Cannot write"),
        ({"plots": ["violin"]}, "no plot violin"),
        ({"pars": "slope"}, "No fit has slope"),
        ({"text": np.zeros(3)}, "cannot hold a ndarray"),
        ({"fits": "fit.instan"}, "takes a fit"),
        ({"compare": "AIC"}, "AIC"),
    ],
)
def test_a_wrong_call_leaves_an_older_report_alone(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "r.html").write_text("older")
    options = {"fits": [line(), grouped()], "path": "r.html", "plots": False} | options
    with pytest.raises((instan.InstanError, TypeError, ValueError, KeyError), match=message):
        instan.report(**options)
    assert (tmp_path / "r.html").read_text() == "older"


def test_intervals_become_tables(tmp_path):
    x = np.arange(101.0)
    both = [instan.PI(x, 0.5), instan.PI(np.column_stack([x, 2 * x]), 0.8)]
    path = instan.report({}, tmp_path / "r.md", sections={"a": both})
    rows = [row.strip("| ").split(" | ") for row in path.read_text("utf-8").splitlines()]
    ends = [list(map(float, row[-2:])) for row in rows if row[-1].replace(".", "").isdigit()]
    assert ends == [[25, 75], [10, 90], [20, 180]] and ["25%", "75%"] in rows
