"""Expressions as mathematics, in a small tree that every format can set.

A node is a tuple: ("letter" | "word" | "upright" | "number" | "sign", text), ("space",),
("row", *nodes), ("fence", opening, closing, node), ("sub" | "sup" | "fraction", node, node),
("root", node) or ("accent", name, node). An author's mathematics may also have ("scripts", node,
node, node) and ("lines", *("cells", *nodes)). A user's text only ever lies in a leaf.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Container, Iterable, Sequence
from typing import Any

from instan.formulas.tree import Node

Math = tuple[Any, ...]

SPACE: Math = ("space",)
DOTS: Math = ("sign", "…")

_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma"
GREEK = {
    name: unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}")
    for case, names in (
        ("SMALL", f"{_GREEK} tau upsilon phi chi psi omega"),
        ("CAPITAL", "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"),
    )
    for name in names.split()
}
_ACCENTS = ("bar", "hat", "tilde")
# Each operator's sign, and how tightly it binds.
_INFIX = {"|": ("∨", 1), "&": ("∧", 2), "==": ("=", 3), "!=": ("≠", 3), "<": ("<", 3)}
_INFIX |= {"<=": ("≤", 3), ">": (">", 3), ">=": ("≥", 3), "+": ("+", 4), "-": ("−", 4)}
_INFIX |= {"*": ("⋅", 6), "%*%": ("⋅", 6), ".*": ("⊙", 6), "./": ("⊘", 6), "/": ("/", 6)}
_INFIX |= {"\\": ("∖", 7), ":": (":", 7)}
_PREFIX = {"-": "−", "+": "+", "!": "¬"}
_SIGNED, _POWER, _ATOM = 5, 8, 9
_NAMED = {"%%": "mod", "%": "mod", "%/%": "div", "Phi": "Φ", "std_normal": "Normal"}
_FENCES = {"c": "()", "tuple": "()", "row": "[]", "array": "{}", "abs": "||", "fabs": "||"}


def sign(text: str) -> Math:
    return ("sign", text)


def row(*parts: Math) -> Math:
    flat = [each for part in parts for each in (part[1:] if part[0] == "row" else [part])]
    return flat[0] if len(flat) == 1 else ("row", *flat)


def listed(items: Iterable[Math]) -> Math:
    return row(*[part for item in items for part in (sign(","), item)][1:])


def fenced(inner: Math, marks: str = "()") -> Math:
    return ("fence", *marks, inner)


def applied(function: str, arguments: Iterable[Math]) -> Math:
    return row(("upright", function), fenced(listed(arguments)))


def name(text: str) -> Math:
    """A variable. `spelt` settles how it looks, once the model's other names are known."""
    return ("name", text)


def names(math: Math) -> set[str]:
    if math[:1] == ("name",):
        return {math[1]}
    return {text for part in math if isinstance(part, tuple) for text in names(part)}


def spelt(math: Math, others: Container[str]) -> Math:
    match math:
        case ("name", text):
            return _symbol(text, others)
        case ("sub", base, places):
            base, places = spelt(base, others), spelt(places, others)
            if base[0] == "sub":
                base, places = base[1], listed([base[2], places])
            return ("sub", base, places)
    return tuple([spelt(part, others) if isinstance(part, tuple) else part for part in math])


def _symbol(text: str, others: Container[str]) -> Math:
    """Greek by its name, with what follows a lone letter as a subscript: sigma_a, b1, a_bar."""
    stem = "|".join(GREEK)
    if not (match := re.fullmatch(rf"({stem}|[A-Za-z])(?:_?([0-9]+)|_(\w+))?", text)):
        return ("word", text)
    letter, number, rest = _plain(match[1]), match[2], match[3]
    if rest in _ACCENTS:
        return ("accent", rest, letter)
    if number and match[1] in others:
        return ("word", text)  # mu6 must not pass for mu[6]
    if number or rest:
        return ("sub", letter, ("number", number) if number else _plain(rest))
    return letter


def _plain(text: str) -> Math:
    return ("letter", GREEK.get(text, text)) if text in GREEK or len(text) == 1 else ("word", text)


def distribution(family: str, arguments: Sequence[Math]) -> Math:
    if family == "std_normal":
        arguments = [("number", "0"), ("number", "1")]
    words = _NAMED.get(family, family).split("_")
    title = "".join("LKJ" if word == "lkj" else word[:1].upper() + word[1:] for word in words)
    return applied(title, arguments)


def _is_signed(math: Math) -> bool:
    return math[0] == "row" and math[1:2] in [(sign(each),) for each in _PREFIX.values()]


def term(math: Math) -> Math:
    """What follows an operator must not start with another."""
    return fenced(math) if _is_signed(math) else math


def of(node: Node, small: bool = False) -> Math:
    """`small` is for a subscript or an exponent, which holds no fraction and no subscript."""
    return _bound(node, small)[0]


def _tight(node: Node, least: int, small: bool) -> Math:
    math, binding = _bound(node, small)
    return math if binding >= least else fenced(math)


def _bound(node: Node, small: bool) -> tuple[Math, int]:
    """An expression, and how tightly its outermost operator binds."""
    arguments = node.args
    match node.kind:
        case "number":
            if not (match := re.fullmatch(r"(.*)[eE]\+?(-?[0-9]{1,9})", node.value)):
                return ("number", re.sub(r"^\.", "0.", node.value)), _ATOM
            power = ("sup", ("number", "10"), ("number", str(int(match[2])).replace("-", "−")))
            if match[1] == "1":
                return power, _POWER
            return row(("number", match[1]), sign("×"), power), 6
        case "name":
            return name(node.value), _ATOM
        case "empty":
            return sign("•"), _ATOM
        case "named":
            return row(("upright", node.value), sign("="), of(arguments[0], small)), 0
        case "index":
            base = _tight(arguments[0], _ATOM, small)
            places = listed(of(each, True) for each in arguments[1:])
            if small or base[0] in ("row", "fence"):
                return row(base, fenced(places, "[]")), _ATOM
            if base[0] == "sub":
                base, places = base[1], listed([base[2], places])
            return ("sub", base, places), _ATOM
        case "call":
            return _call(node.value, arguments, small)
    return ("upright", node.value or node.span.text), _ATOM


def _call(function: str, arguments: Sequence[Node], small: bool) -> tuple[Math, int]:
    match function, arguments:
        case "/", [top, bottom] if not small:
            return ("fraction", of(top), of(bottom)), 7
        case "^" | ".^" | "pow", [base, exponent]:
            return ("sup", _tight(base, _ATOM, small), of(exponent, True)), _POWER
        case "square", [base]:
            return ("sup", _tight(base, _ATOM, small), ("number", "2")), _POWER
        case "'" | "t" | "transpose", [base]:
            return ("sup", _tight(base, _ATOM, small), ("upright", "T")), _POWER
        case "sqrt", [inner]:
            return ("root", of(inner, small)), _POWER
        case ".vector", [inner]:
            return _bound(inner, small)
        case _, [inner] if function in _PREFIX:
            least = _ATOM if function == "!" else 6
            return row(sign(_PREFIX[function]), _tight(inner, least, small)), _SIGNED
        case _, [left, right] if function in _INFIX:
            text, binding = _INFIX[function]
            # A program's a < b < c is no chain, while (-a) * b and -(a * b) are the same.
            least = (
                4 if binding == 3 else _SIGNED if text == "⋅" and not left.calls("!") else binding
            )
            first, second = _tight(left, least, small), _tight(right, binding + 1, small)
            binding = min(binding, _SIGNED) if _is_signed(first) else binding
            return row(first, sign(text), term(second) if binding > 3 else second), binding
    items = [of(each, small) for each in arguments]
    if function in _FENCES:
        return fenced(listed(items), _FENCES[function]), _ATOM
    if function == "inv_logit":
        inverse = ("sup", ("upright", "logit"), ("number", "−1"))
        return row(inverse, fenced(listed(items))), _ATOM
    if items[1:] and re.search(r"_(lu?p[dm]f|lc?cdf|cdf)$", function):
        items[:2] = [row(items[0], sign("∣"), items[1])]
    return applied(_NAMED.get(function, function), items), _ATOM
