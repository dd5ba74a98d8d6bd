"""Finding a function's syntax tree, and what the reader needs to know about its names."""

import ast
import functools
import linecache
from collections.abc import Iterable
from types import CodeType

Definition = ast.FunctionDef | ast.Lambda


def definition_of(code: CodeType) -> Definition:
    path, line = code.co_filename, code.co_firstlineno
    if code.co_name != "<lambda>":
        return _function_at(path, line)
    found = [x for x in _lambdas(path) if x.lineno == line]
    if len(found) == 1:
        return found[0]
    # Several lambdas share the line: take the last to start before this one's code does.
    column = min(c for _, _, c, end in code.co_positions() if c is not None and end)
    return max((d for d in found if d.col_offset < column), key=lambda d: d.col_offset)


@functools.cache
def _function_at(path: str, first: int) -> ast.FunctionDef:
    """Only its own lines are parsed. A small model uses little of each of many long files."""
    lines = linecache.getlines(path)[first - 1 :]
    margin = " " * (len(lines[0]) - len(lines[0].lstrip()))
    header = next(k for k, line in enumerate(lines) if line.startswith(f"{margin}def "))
    belongs = f"{margin} ", f"{margin})", "\n"
    after = (k for k in range(header + 1, len(lines)) if not lines[k].startswith(belongs))
    text = "".join(line.removeprefix(margin) for line in lines[: next(after, None)])
    [definition] = ast.parse("\n" * (first - 1) + text).body
    assert isinstance(definition, ast.FunctionDef)
    return definition


@functools.cache
def _lambdas(path: str) -> list[ast.Lambda]:
    tree = ast.parse("".join(linecache.getlines(path)))
    return [node for node in ast.walk(tree) if isinstance(node, ast.Lambda)]


@functools.cache
def _inside(node: ast.AST) -> tuple[ast.AST, ...]:
    """The node and all that it holds. Liveness asks about the same nodes many times over."""
    if isinstance(node, ast.Name | ast.Constant):
        return (node,)
    return (node, *(inner for child in ast.iter_child_nodes(node) for inner in _inside(child)))


def _names(nodes: Iterable[ast.AST], context: type) -> list[str]:
    everything = (inner for node in nodes for inner in _inside(node))
    return [n.id for n in everything if type(n) is ast.Name and isinstance(n.ctx, context)]


def _own_statements(block: list[ast.stmt]) -> Iterable[ast.stmt]:
    for statement in block:
        yield statement
        if isinstance(statement, ast.If | ast.For | ast.While):
            yield from _own_statements(statement.body + statement.orelse)


@functools.cache
def returns(statement: ast.If | ast.For | ast.While) -> bool:
    return any(isinstance(s, ast.Return) for s in _own_statements([statement]))


class Flow:
    """Which names each branch and loop of a function must hand on."""

    def __init__(self, body: list[ast.stmt]) -> None:
        statements = list(_own_statements(body))
        loops = [s for s in statements if isinstance(s, ast.For | ast.While)]
        self.returns_from_loop = any(map(returns, loops))
        self.live: dict[ast.stmt, set[str]] = {}
        if loops or any(isinstance(s, ast.If) for s in statements):
            # A nested function may read its names at any time.
            nested = [s for s in statements if isinstance(s, ast.FunctionDef)]
            self.always = set(_names(nested, ast.Load)) - set(_names(nested, ast.Store))
            self._live_before(body, set(), set(), set())
        self.carried = {s: sorted(set(_names(s.body, ast.Store)) & self.live[s]) for s in loops}
        self.summed = {s: _only_added_to(s) for s in loops}

    def _live_before(
        self, block: list[ast.stmt], live: set[str], on_break: set[str], on_continue: set[str]
    ) -> set[str]:
        for s in reversed(block):
            if isinstance(s, ast.If):
                self.live[s] = live | self.always
                arms = [
                    self._live_before(b, live, on_break, on_continue) for b in (s.body, s.orelse)
                ]
                live = arms[0] | arms[1] | set(_names([s.test], ast.Load))
            elif isinstance(s, ast.For | ast.While):
                header = s.test if isinstance(s, ast.While) else s.iter
                counters = set() if isinstance(s, ast.While) else set(_names([s.target], ast.Store))
                head, size = live | set(_names([header], ast.Load)), -1
                while len(head) != size:
                    size = len(head)
                    head = head | (self._live_before(s.body, head, live, head) - counters)
                self.live[s], live = head | self.always, head
            elif isinstance(s, ast.Break | ast.Continue):
                live = on_break if isinstance(s, ast.Break) else on_continue
            elif isinstance(s, ast.AugAssign):
                live = live | set(_names([s], ast.Load) + _names([s], ast.Store))
            elif not isinstance(s, ast.FunctionDef):
                kept = set() if isinstance(s, ast.Return) else live - set(_names([s], ast.Store))
                live = kept | set(_names([s], ast.Load))
        return live


def _only_added_to(loop: ast.For | ast.While) -> set[str]:
    updates = [s for s in _own_statements(loop.body) if isinstance(s, ast.AugAssign)]
    added = _names([s.target for s in updates if isinstance(s.op, ast.Add | ast.Sub)], ast.Store)
    uses = _names([loop], ast.expr_context)
    return {name for name in added if uses.count(name) == added.count(name)}


@functools.cache
def flow_of(definition: ast.FunctionDef) -> Flow:
    return Flow(definition.body)
