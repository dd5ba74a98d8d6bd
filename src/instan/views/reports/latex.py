"""An author's LaTeX as the tree of `maths`, by way of MathML. No attribute of that is kept."""

from __future__ import annotations

import html
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element

from instan.errors import InstanError
from instan.views.reports.maths import SPACE, Math, row

_PARTS = {"msub": "sub", "munder": "sub", "msup": "sup", "mover": "sup", "mfrac": "fraction"}
_ACCENTS = {"^": "hat", "¯": "bar", "―": "bar", "~": "tilde"}
_SIGNS = {"~": "∼", "·": "⋅"}
_BRACKETS = {"(": ")", "[": "]", "{": "}", "|": "|"}


def from_latex(text: str) -> Math:
    # The converter knows arrays, and not the environments that align equations.
    arrays = text.replace(r"\begin{aligned}", r"\begin{array}{rl}").replace("{aligned}", "{array}")
    try:
        return _node(convert_to_element(arrays))
    except Exception as error:  # the converter's have no common class
        why = error.args[0] if isinstance(error, InstanError) else "Check its braces and scripts."
        raise InstanError(f"Cannot set the mathematics ${text.strip()}$. {why}") from None


def _node(element: Element) -> Math:
    tag, parts = element.tag, [_node(each) for each in element]
    if tag in ("mi", "mo", "mn", "mtext"):
        return _leaf(element)
    if tag == "mspace":
        return SPACE
    if tag == "mover" and (accent := _ACCENTS.get(html.unescape(element[1].text or ""))):
        return ("accent", accent, parts[0])
    if element.get("linethickness") == "0":
        return ("lines", *(("cells", part) for part in parts))
    if tag in _PARTS:
        first, second = parts
        return (_PARTS[tag], first, second)
    if tag in ("msubsup", "munderover"):
        base, below, above = parts
        return ("scripts", base, below, above)
    if tag == "mroot":
        return row(("sup", ("row",), parts[1]), ("root", parts[0]))
    if tag in ("mtable", "mtr"):
        return ("lines" if tag == "mtable" else "cells", *parts)
    return ("root", row(*parts)) if tag == "msqrt" else _row(parts)


def _row(parts: list[Math]) -> Math:
    """Brackets grow around the lines that follow them, and upright letters join into words."""
    found: list[Math] = []
    for part in parts:
        last = found[-1] if found else ("",)
        if part[0] == "lines" and last[0] == "sign" and last[1] in _BRACKETS:
            found[-1] = ("fence", last[1], "", part)
        elif last[0] == "fence" and not last[2] and part == ("sign", _BRACKETS[last[1]]):
            found[-1] = ("fence", last[1], part[1], last[3])
        elif last[0] == part[0] == "upright" and len(part[1]) == 1:
            found[-1] = ("upright", last[1] + part[1])
        else:
            is_applied = last[0] == "upright" and part[0] in ("letter", "number", "sub")
            found += [SPACE, part] if is_applied and last[1].isalpha() else [part]
    return row(*found)


def _leaf(element: Element) -> Math:
    text = html.unescape(element.text or "")
    if element.tag != "mtext" and (text == "&" or (text.startswith("\\") and text[1:])):
        raise InstanError(f"{text} is not known here.")
    if element.tag == "mn":
        return ("number", text)
    if element.tag == "mtext" or len(text) != 1 or element.get("mathvariant") == "normal":
        return ("upright", text)
    return ("letter", text) if text.isalpha() else ("sign", _SIGNS.get(text, text))
