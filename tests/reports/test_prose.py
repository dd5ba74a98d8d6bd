"""Prose that its author has marked as Markdown."""

import pypdf
import pytest

import instan
from instan.views.reports.latex import from_latex

TEXT = r"""
    Some **bold** and `code`, at $5 or $6, with $\hat{R}_j^2$. <script>x</script> #panic()
    $$\frac{a}{b} \text{<b>#panic()} \begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix}$$

    1. [web](https://example.org), [script](javascript:x), [file](/etc/x)
       - nested

    | p | q |
    |---|---|
    | 1 | $\alpha$ |
"""


def test_html_has_the_markup_and_nothing_raw(tmp_path):
    text = instan.report({}, tmp_path / "r.html", text=instan.Markdown(TEXT)).read_text("utf-8")
    wanted = ["<strong>bold</strong>", "<code>code</code>", "$5 or $6", "<msubsup>", "<mfrac>"]
    wanted += ["<mtable>", "<ol start=", "<li>nested</li>", "<th>p</th>", "&lt;script&gt;"]
    assert [each for each in wanted if each not in text] == []
    assert "<script" not in text and "<b>" not in text and text.count("<a ") == 1


def test_a_pdf_sets_it_and_runs_none_of_it(tmp_path):
    path = instan.report({}, tmp_path / "r.pdf", text=instan.Markdown(TEXT))
    text = pypdf.PdfReader(path).pages[0].extract_text()
    assert text.count("#panic()") == 2 and "nested" in text and "**" not in text


def test_markdown_keeps_the_source(tmp_path):
    text = instan.report({}, tmp_path / "r.md", text=instan.Markdown(TEXT)).read_text("utf-8")
    assert "\nSome **bold**" in text and "\n   - nested" in text


@pytest.mark.parametrize(
    ("latex", "tree"),
    [
        (r"\mu_j", ("sub", ("letter", "μ"), ("letter", "j"))),
        (r"\bar x", ("accent", "bar", ("letter", "x"))),
        (r"\sim \mathrm{Beta}", ("row", ("sign", "∼"), ("upright", "Beta"))),
        (
            r"\begin{aligned} 1 &= \\ 2 &< \end{aligned}",
            ("lines", *(("cells", ("number", a), ("sign", b)) for a, b in ("1=", "2<"))),
        ),
    ],
)
def test_latex_becomes_the_tree(latex, tree):
    assert from_latex(latex) == tree


@pytest.mark.parametrize(
    ("text", "words"),
    [(r"$\alhpa$", "alhpa is not known"), (r"$\frac{a$", "braces"), ("![a](b.png)", "a figure")],
)
def test_what_cannot_be_set_is_named(text, words, tmp_path):
    with pytest.raises(instan.InstanError, match=words):
        instan.report({}, tmp_path / "r.html", text=instan.Markdown(text))
