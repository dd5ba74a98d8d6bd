"""The rules for functions and blocks."""

from instan.compiler.library import signatures
from instan.compiler.library.signatures import Overload, Parameter, Signature
from instan.compiler.library.types import REAL, STRING, UNKNOWN, VOID
from instan.compiler.stan import deferred, limits, tree
from instan.compiler.stan.checker.advice import described
from instan.compiler.stan.checker.calls import CONDITIONED
from instan.compiler.stan.checker.context import typed
from instan.compiler.stan.checker.expressions import normalised
from instan.compiler.stan.checker.statements import StatementChecker
from instan.compiler.stan.diagnostics import closest

_CONSTANTS = {"pi": "pi()", "e": "e()", "inf": "positive_infinity()", "nan": "not_a_number()"}


class Checker(StatementChecker):
    def program(self, program: tree.Program) -> None:
        self._functions(program)
        for self.block, statements in program.blocks.items():
            if self.block == "model":
                with self.scope():
                    self.statements(statements)
            else:
                self.statements(statements)
        # Only now is it known whether a missing name is declared further down.
        for use, block, scope in self.unknown:
            code = "scope" if any(d.name == use.name for d in self.declared) else "unknown-variable"
            self.report.error(code, use.span, *self._unknown(use, block, scope))

    def _functions(self, program: tree.Program) -> None:
        if len(program.functions) > limits.FUNCTIONS:
            message = f"The program has more than {limits.FUNCTIONS:,} functions."
            self.report.refuse(program.functions[limits.FUNCTIONS].span, message)
        defined = [f for f in program.functions if f.body]
        for definition in defined:
            self._define(definition)
        for forward in program.functions:
            if not forward.body:
                self._forward(forward)
        program.functions = defined
        self.calls = {definition: set() for definition in defined}
        for self.function in defined:
            self._body(self.function)
        self.function = None
        for definition in _on_cycles(self.calls):
            definition.recursive = True

    def _define(self, definition: tree.Definition) -> None:
        name, signature = definition.name, _signature(definition)
        types = tuple(argument.type for argument in definition.arguments)
        if UNKNOWN in types:
            self.report.excused.add(name)
            return
        if fault := self._fault(definition):
            self.report.error("definition", definition.span, *fault)
            self.report.excused.add(normalised(name))
        else:
            self.functions.setdefault(name, []).append(Overload(signature, definition))

    def _twin(self, definition: tree.Definition) -> tree.Definition | None:
        """The function defined so far with the same name and argument types."""
        types = [argument.type for argument in definition.arguments]
        others = (overload.callee for overload in self.functions.get(definition.name, ()))
        return next((f for f in others if [a.type for a in f.arguments] == types), None)

    def _fault(self, definition: tree.Definition) -> tuple[str, str] | None:
        name = definition.name
        types = tuple(argument.type for argument in definition.arguments)
        if twin := self._twin(definition):
            message = f"`{name}` is already defined for these types, on line {twin.span.line}."
            return message, "Overloads must differ in the types of their arguments."
        if name != normalised(name):
            fix = f"Define `{normalised(name)}`, and `{name}` comes with it."
            return "A function cannot be defined with `_lupdf` or `_lupmf`.", fix
        match = signatures.resolve(name, types)
        if (match and not match.cost) or any(
            overload.signature.variadic for overload in signatures.overloads(name)
        ):
            return f"Stan has its own `{name}`.", "Remove this one, or give it another name."
        if name.endswith(CONDITIONED) and definition.result not in (REAL, UNKNOWN):
            return f"`{name}` is named as a probability, so it must return a real.", ""
        if name.endswith(CONDITIONED) and not types:
            return f"`{name}` needs a first argument, its variate.", ""
        if name.endswith(("_lpdf", "_lpmf")) and types[0].discrete != name.endswith("_lpmf"):
            fix = f"Name it `{name[:-4]}{'lpmf' if types[0].discrete else 'lpdf'}`."
            return f"The variate of `{name}` cannot be {described(types[0])}.", fix
        return None

    def _forward(self, forward: tree.Definition) -> None:
        name, twin = forward.name, self._twin(forward)
        if twin is None:
            if name not in self.report.excused:
                subject = f"`{name}` is declared but has no body for these types"
                deferred.refuse(self.report, forward.span, deferred.EXTERNAL, subject)
                self.report.excused.add(name)
        elif _signature(twin) != _signature(forward):
            message = f"`{name}` is declared on line {forward.span.line} with other types."
            self.report.error("definition", twin.span, message, "Remove that declaration.")
        elif not self.report.first("forward", twin) or forward.span.line > twin.span.line:
            message = f"`{name}` has been declared already."
            self.report.error("definition", forward.span, message, "Remove this declaration.")

    def _body(self, definition: tree.Definition) -> None:
        assert definition.body
        with self.scope():
            for argument in definition.arguments:
                self.declare(argument)
            definition.body = self.statement(definition.body)
        if definition.result == VOID or not _can_finish(definition.body, False):
            return
        message = f"`{definition.name}` can reach its end without returning a value."
        if _can_finish(definition.body, True):
            fix = "End every branch with `return` or `reject`."
            self.report.error("no-return", definition.span, message, fix)
        # Stan accepts a return inside a `for`, though the loop may not run.
        span = definition.span
        text = typed(tree.Literal(f"{definition.name} ended without a value", span=span), STRING)
        definition.body = tree.Block(
            [definition.body, tree.Message("fatal_error", [text], span=span)], span=span
        )

    def _unknown(self, use: tree.Variable, block: str, scope: list[str]) -> tuple[str, str]:
        name = use.name
        if namesakes := [d for d in self.declared if d.name == name]:
            earlier = [d for d in namesakes if d.span.line <= use.span.line]
            other = earlier[-1] if earlier else namesakes[0]
            message = f"`{name}` is declared on line {other.span.line}, but is not known here."
            if block == "functions" and other.block != "functions":
                return message, "A function sees only its arguments: pass it as one."
            if not earlier:
                return message, "Declare it before its first use."
            if other.block == "model" and block != "model":
                fix = "What `model` declares stays there: move it to `transformed parameters`."
                return message, fix
            return message, "It exists only inside its own loop or braces."
        if self.exists(normalised(name)) and (len(name) > 4 or name in self.functions):
            return f"`{name}` is a function, not a variable.", f"Call it as `{name}(...)`."
        fix = "Declare it above, with its type."
        if near := closest(name, scope):
            fix = f"Did you mean `{near}`?"
            self.report.excused.add(near)
        elif name.lower() in _CONSTANTS:
            fix = f"For the constant write `{_CONSTANTS[name.lower()]}`."
        elif block == "model":
            fix = "Declare it in `data` if it is observed, or in `parameters` if it is estimated."
        return f"`{name}` is not declared.", fix


def _signature(definition: tree.Definition) -> Signature:
    parameters = (Parameter((a.type,), a.data_only) for a in definition.arguments)
    return Signature(tuple(parameters), definition.result)


def _can_finish(statement: tree.Statement, loops_run: bool) -> bool:
    """Whether control may go on to what follows a statement."""
    match statement:
        case tree.Return() | tree.Broken() | tree.Message("reject" | "fatal_error"):
            return False
        case tree.Block(statements):
            for inner in statements:
                if _leaves_loop(inner, ("break", "continue")):
                    return True
                if not _can_finish(inner, loops_run):
                    return False
        case tree.If(_, then, otherwise) if otherwise:
            return _can_finish(then, loops_run) or _can_finish(otherwise, loops_run)
        case tree.For(body=body) | tree.ForEach(body=body) if loops_run:
            return _can_finish(body, loops_run)
        case tree.While(tree.Literal(value), body) if value:
            return _leaves_loop(body, ("break",))
    return True


def _leaves_loop(statement: tree.Statement | None, jumps: tuple[str, ...]) -> bool:
    match statement:
        case tree.Jump(kind):
            return kind in jumps
        case tree.Block(statements):
            return any(_leaves_loop(inner, jumps) for inner in statements)
        case tree.If(_, then, otherwise):
            return _leaves_loop(then, jumps) or _leaves_loop(otherwise, jumps)
    return False


def _on_cycles(calls: dict[tree.Definition, set[tree.Definition]]) -> list[tree.Definition]:
    """The functions that can reach themselves."""
    found = []
    for start in calls:
        reached: set[tree.Definition] = set()
        stack = [start]
        while stack:
            fresh = calls[stack.pop()] - reached
            reached |= fresh
            stack += fresh
        if start in reached:
            found.append(start)
    return found
