"""Stan text for the R expressions in priors and nonlinear formulas.

Only numbers, operators, the library's functions and names that the caller resolves get through.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from instan.compiler.library import catalogue
from instan.formulas.tree import Node, suggestion

_POWERS = {"|": 1, "&": 2, "==": 3, "!=": 3, "<": 4, "<=": 4, ">": 4, ">=": 4}
_POWERS |= {"+": 5, "-": 5, "*": 6, "/": 6, "^": 8}
_SIGN = 7
_SPELT = {"|": "||", "&": "&&", "%%": "fmod", "plogis": "inv_logit", "qlogis": "logit"}
_SPELT |= {"pnorm": "Phi", "qnorm": "inv_Phi", "pmin": "fmin", "pmax": "fmax", "ceiling": "ceil"}


def number(value: float) -> str:
    if math.isinf(value):
        return "positive_infinity()" if value > 0 else "negative_infinity()"
    return repr(float(value)).removesuffix(".0") if abs(value) < 2**31 else repr(float(value))


def vector(items: list[str]) -> str:
    return f"[{', '.join(items)}]'"


def stan(node: Node, meaning: Callable[[Node], str]) -> str:
    """`meaning` gives the text of each name."""

    def text(node: Node, least: float = 0, real: bool = False) -> str:
        if node.kind == "number":
            return number(float(node.value)) + ".0" * (real and number(float(node.value)).isdigit())
        if node.kind == "name":
            return meaning(node)
        if node.kind != "call":
            raise node.fault(f"{node.quoted} cannot be part of this expression.")
        name, spelt = node.value, _SPELT.get(node.value, node.value)
        if name in ("-", "!") and len(node.args) == 1:
            power, found = _SIGN, name + text(node.args[0], _SIGN + 0.5, real)
        elif name in _POWERS and len(node.args) == 2:
            power, is_power = _POWERS[name], name == "^"
            left = text(node.args[0], power + is_power / 2, real)
            right = text(node.args[1], power + 0.5, real or name == "/")  # so that 1/2 is not 0
            found = f"{left}^{right}" if is_power else f"{left} {spelt} {right}"
        elif name == "ifelse" and len(node.args) == 3:
            return "({} ? {} : {})".format(*(text(x, 1, real) for x in node.args))
        elif name == "c":
            return vector([text(x) for x in node.args])
        elif spelt in catalogue().functions and spelt.isidentifier() and not name.endswith("_rng"):
            return f"{spelt}({', '.join(text(x) for x in node.args)})"
        else:
            hint = suggestion(name, catalogue().functions)
            raise node.fault(f"`{name}` is not one of Stan's functions.{hint}")
        return f"({found})" if power < least else found

    return text(node)
