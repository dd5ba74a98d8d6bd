"""Resolving calls, operators and the densities of `~` statements."""

import itertools

from instan.compiler.library import signatures
from instan.compiler.library.signatures import Match, Overload, Signature
from instan.compiler.library.types import FUNCTION, INT, REAL, UNKNOWN, VOID, Type
from instan.compiler.stan import deferred, limits, tree
from instan.compiler.stan.checker import advice
from instan.compiler.stan.checker.context import promoted, typed
from instan.compiler.stan.checker.expressions import ExpressionChecker, normalised
from instan.compiler.stan.diagnostics import brief, quoted

DENSITIES = ("_lpdf", "_lpmf")
CONDITIONED = (*DENSITIES, "_lupdf", "_lupmf", "_cdf", "_lcdf", "_lccdf")
# Where each kind of call or statement may stand: blocks, endings of functions' names, and why.
_PLACES = {
    "rng": (
        ("transformed data", "generated quantities"),
        ("_rng",),
        "To give a variable a distribution, declare it as a parameter and use `~`.",
    ),
    "lp": (("transformed parameters", "model"), ("_lp",), ""),
    "increment": (("model",), ("_lp",), ""),
    "jacobian": (("transformed parameters",), ("_jacobian",), ""),
    "lupdf": (("model",), DENSITIES, "Use the `_lpdf` or `_lpmf` form."),
}
_PLACES["lupmf"] = _PLACES["lupdf"]
_CONFINED = ("_rng", "_lp", "_jacobian", "_lupdf", "_lupmf")
_RENAMED = {
    "multiply_log": "lmultiply",
    "binomial_coefficient_log": "lchoose",
    "cov_exp_quad": "gp_exp_quad_cov",
    "fabs": "abs",
}
_OLD_SUFFIXES = {"_cdf_log": ("_lcdf",), "_ccdf_log": ("_lccdf",), "_log": DENSITIES}
# The functions that an operator calls if its own does not take the operands.
_OTHERWISE = {"/": "mdivide_right", ".^": "pow"}


class CallChecker(ExpressionChecker):
    def overloads(self, name: str) -> list[Overload]:
        return [*self.functions.get(name, ()), *signatures.overloads(name)]

    def exists(self, name: str) -> bool:
        return name in self.functions or bool(signatures.overloads(name))

    def permit(self, node: tree.Node, name: str, kind: str) -> None:
        blocks, suffixes, fix = _PLACES[kind]
        if self.block in blocks or self.inside(*suffixes):
            return
        if self.function and not kind.startswith("lup"):
            fix = f"Rename `{self.function.name}` to `{self.function.name}{suffixes[0]}`."
        elif kind == "increment" and self.block == "generated quantities":
            fix = "To draw a value here, assign the result of an `_rng` function."
        places = ", ".join(f"`{block}`" for block in blocks)
        endings = " or ".join(f"`{suffix}`" for suffix in suffixes)
        message = f"`{name}` may be used only in {places}, or a function ending in {endings}."
        self.report.error("place", node.span, message, fix or f"Move it to `{blocks[-1]}`.")

    def call(self, node: tree.Call, as_statement: bool = False) -> tree.Expression:
        if node.operator:
            node.arguments = [self.expression(argument) for argument in node.arguments]
            return self.operate(node)
        if not self.exists(normalised(node.name)) and (today := self._modernise(node)):
            return today
        node.arguments = [self.argument(argument) for argument in node.arguments]
        name = normalised(node.name)
        if not self.exists(name) or (name in self.variables and not signatures.overloads(name)):
            self._unknown_function(node)
            return node
        self._check_bar(node)
        if node.name.endswith(_CONFINED):
            self.permit(node, node.name, node.name.rpartition("_")[2])
        node.drops_constants = name != node.name
        self.resolve(node, name)
        if node.type == VOID and not as_statement:
            message = f"`{name}` is void, so it gives no value."
            self.report.error("type", node.span, message, "Call it as a statement of its own.")
            node.type = UNKNOWN
        return node

    def operation(self, name: str, operator: str, *operands: tree.Expression) -> tree.Expression:
        return self.operate(tree.Call(name, list(operands), operator, span=operands[0].span))

    def operate(self, node: tree.Call) -> tree.Expression:
        if node.operator == "!":
            node.arguments = [self.truth(node.arguments[0])]
            if node.arguments[0].type != INT:
                return node
        given = tuple([argument.type for argument in node.arguments])
        if UNKNOWN in given:
            return node
        match = signatures.resolve(node.name, given)
        if match is None and node.operator in _OTHERWISE:
            node.name = _OTHERWISE[node.operator]
            match = signatures.resolve(node.name, given)
        if match is None or (node.operator == "%/%" and given != (INT, INT)):
            self.report.error("type", node.span, *advice.operation(node))
        else:
            self._apply(node, match)
        return node

    def _check_bar(self, node: tree.Call) -> None:
        needs_bar = node.name.endswith(CONDITIONED)
        if node.conditioned and not needs_bar:
            message = f"`{node.name}` is not a density or a cdf, so it takes no `|`."
            self.report.error("bar", node.span, message, "Write a comma.")
        elif needs_bar and not node.conditioned and len(node.arguments) > 1:
            today = f"{node.name}({brief(node.arguments[0].span)} | ...)"
            if node.name.endswith("_cdf"):
                self.report.old(node.span, "A `_cdf` with no `|`", today)
            else:
                message = f"`{node.name}` needs `|` after its first argument, not a comma."
                self.report.error("bar", node.span, message, f"Write `{today}`.")

    def _modernise(self, node: tree.Call) -> tree.Expression | None:
        """The checked equivalent of a call by a name that Stan has dropped."""
        name, arguments = node.name, node.arguments
        if name == "get_lp" and not arguments:
            self.report.old(node.span, "`get_lp()`", "target()")
            return self.expression(tree.Target(span=node.span))
        if name == "if_else" and len(arguments) == 3:
            self.report.old(node.span, "`if_else`", "test ? a : b")
            return _real(self.expression(tree.Conditional(*arguments, span=node.span)))
        if name in _RENAMED and self.exists(_RENAMED[name]):
            self.report.old(node.span, f"`{name}`", _RENAMED[name])
            node.name = _RENAMED[name]
            return _real(self.call(node))
        for old, suffixes in _OLD_SUFFIXES.items():
            for today in (name.removesuffix(old) + suffix for suffix in suffixes):
                if name.endswith(old) and signatures.overloads(today):
                    self.report.old(node.span, f"The suffix `{old}`", f"{today}(y | ...)")
                    node.name, node.conditioned = today, True
                    return self.call(node)
        return None

    def _unknown_function(self, node: tree.Call) -> None:
        name = normalised(node.name)
        if feature := deferred.BY_NAME.get(name):
            deferred.refuse(self.report, node.span, feature, f"This calls `{name}`")
            return
        if name in self.report.excused or not self.report.first("unknown function", name):
            return
        message, fix = f"There is no function `{node.name}`.", ""
        family, _, suffix = name.rpartition("_")
        if name in self.variables:
            message = f"`{name}` is a variable, not a function."
            fix = f"Index it as `{name}[...]`, or multiply with `{name} * (...)`."
        elif density := self._density(name):
            message = f"`{name}` is a distribution, not a function."
            fix = f"Write `y ~ {name}(...)`, `{density}(y | ...)` or `{name}_rng(...)`."
        elif suffix in signatures.METHODS and (density := self._density(family)):
            message = f"The distribution `{family}` has no `_{suffix}`."
            if name.endswith(DENSITIES):
                fix = f"Write `{density}`: `_lpmf` is for int variates, and `_lpdf` for real ones."
        fix = fix or advice.function(node.name, self.functions)
        self.report.error("unknown-function", node.span, message, fix)

    def _density(self, family: str) -> str | None:
        return next(filter(self.exists, (family + suffix for suffix in DENSITIES)), None)

    def density(self, node: tree.Call) -> None:
        """Resolve the right side of a `~`, which is written with the family's name alone."""
        node.arguments = [self.expression(argument) for argument in node.arguments]
        family = node.name
        names = [name for suffix in DENSITIES if self.exists(name := family + suffix)]
        if not names and f"{family}_log" in self.functions:
            self.report.old(node.span, "A density named with `_log`", f"{family}_lpdf")
            names = [f"{family}_log"]
        if not names:
            self._unknown_family(node)
            return
        given = [argument.type for argument in node.arguments]
        fitting = [name for name in reversed(names) if signatures.best(self.overloads(name), given)]
        node.name, node.drops_constants = (fitting or names)[0], True
        self.resolve(node, node.name, hidden=1)
        if node.type not in (REAL, UNKNOWN):
            self.report.error("type", node.span, f"`{node.name}` must return a real.")

    def _unknown_family(self, node: tree.Call) -> None:
        family = node.name
        if feature := deferred.BY_NAME.get(f"{family}_lpmf"):
            deferred.refuse(self.report, node.span, feature, f"This uses `{family}`")
            return
        excused = any(family + suffix in self.report.excused for suffix in (*DENSITIES, "_log"))
        if excused or not self.report.first("unknown family", family):
            return
        stem, _, ending = family.rpartition("_")
        if ending in ("lpdf", "lpmf", "lupdf", "lupmf", "rng", "log") and self._density(stem):
            fix = f"After `~` write plain `{stem}`."
        elif family.endswith(CONDITIONED):
            fix = f"Write `target += {family}({brief(node.arguments[0].span)} | ...)`."
        elif family in self.functions:
            fix = f"To use your function after `~`, name it `{family}_lpdf` or `{family}_lpmf`."
        else:
            known = (*self.functions, *signatures.names())
            fix = advice.family(family, (name[:-5] for name in known if name.endswith(DENSITIES)))
        message = f"There is no distribution `{family}`."
        self.report.error("unknown-distribution", node.span, message, fix)

    def resolve(self, node: tree.Call, name: str, hidden: int = 0) -> None:
        """Choose among a name's overloads for checked arguments, or say why none fits."""
        if any(argument.type == UNKNOWN for argument in node.arguments):
            return
        choices = [self._passable(argument) for argument in node.arguments]
        tried = list(itertools.islice(itertools.product(*choices), limits.FUNCTIONS))
        fits = [(match, given) for given in tried for match in self._matches(name, given)]
        if not fits:
            if name not in self.report.excused or name not in self.functions:
                culprit, *words = advice.arguments(node, tried[0], self.overloads(name), hidden)
                self.report.error("arguments", culprit.span, *words)
            return
        match, given = min(fits, key=lambda fit: fit[0].cost)
        rivals = [fit for fit in fits if fit[0].cost == match.cost][1:]
        if any(g != given or isinstance(m.overload.callee, tree.Definition) for m, g in rivals):
            message = "This call fits several overloads of your function equally well."
            fix = "Pass reals, such as `1.0`, where reals are meant."
            self.report.error("arguments", node.span, message, fix)
            return
        for k, passed in enumerate(given):
            if isinstance(passed, Signature):
                node.arguments[k] = self._function_name(node, node.arguments[k], passed)
        self._apply(node, match)

    def _matches(self, name: str, given: tuple[Type | Signature, ...]) -> list[Match]:
        if name in self.functions:
            return signatures.best(self.overloads(name), given)
        match = signatures.resolve(name, given)
        return [match] if match else []

    def _passable(self, argument: tree.Expression) -> list[Type | Signature]:
        if argument.type == FUNCTION and isinstance(argument, tree.Variable):
            return [overload.signature for overload in self.functions[normalised(argument.name)]]
        return [argument.type]

    def _function_name(
        self, call: tree.Call, passed: tree.Expression, signature: Signature
    ) -> tree.Expression:
        assert isinstance(passed, tree.Variable)
        name = normalised(passed.name)
        definition = next(o.callee for o in self.functions[name] if o.signature == signature)
        stray_density = name.endswith(DENSITIES) and not call.name.startswith("reduce_sum")
        if stray_density or name.endswith(("_rng", "_lp", "_jacobian")):
            message = f"`{call.name}` cannot take a function ending in `_{name.split('_')[-1]}`."
            self.report.error("arguments", passed.span, message, "Pass a plain function.")
        elif name != passed.name:
            self.permit(passed, passed.name, "lupdf")
        self._uses(definition)
        return typed(tree.FunctionName(definition, name != passed.name, span=passed.span), FUNCTION)

    def _uses(self, definition: tree.Definition) -> None:
        if self.function:
            self.calls[self.function].add(definition)

    def _apply(self, node: tree.Call, match: Match) -> None:
        varies = False
        for k, parameter in enumerate(match.takes):
            argument = node.arguments[k]
            varies |= argument.varies
            if parameter.data_only and argument.varies:
                self._not_data(node, argument)
            if parameter.options:
                node.arguments[k] = promoted(argument, parameter.options[0])
        node.callee, node.method = match.overload.callee, match.overload.method
        if isinstance(node.callee, tree.Definition):
            self._uses(node.callee)
            varies |= node.name.endswith(("_lp", "_jacobian"))
        typed(node, match.result, varies)

    def _not_data(self, node: tree.Call, argument: tree.Expression) -> None:
        fix = "Compute it in `transformed data`: any real declared after that may vary."
        if self.function:
            fix = "Mark the arguments that it comes from with `data`, and use no local real."
        message = f"`{node.name}` needs data here, but {quoted(argument.span)} may hold parameters."
        self.report.error("not-data", argument.span, message, fix)


def _real(value: tree.Expression) -> tree.Expression:
    return promoted(value, REAL.array(value.type.dims)) if value.type.base == "int" else value
