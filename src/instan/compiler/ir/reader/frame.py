"""Running the statements of one inlined call."""

import ast
from typing import Any, NamedTuple

from instan.compiler.ir.algebra import add, convert, mul, neg, negate
from instan.compiler.ir.builder import Builder, Label
from instan.compiler.ir.expr import ENDLESS, FLOAT, ONE, ZERO, Buffer, Expr, watermark
from instan.compiler.ir.merge import Merge, join
from instan.compiler.ir.reader.expressions import Evaluator, arithmetic, picks, truth
from instan.compiler.ir.reader.syntax import flow_of, returns
from instan.compiler.ir.reader.values import Closure, Range, RecordPointer, SubsetError, symbolic
from instan.compiler.ir.tensors import Tensor, View


class _Outcome(NamedTuple):
    """A block did not run to its end: it gave the function's value, or it jumped."""

    value: Any = None


class _Variable:
    """The cell that carries a name round a loop."""

    def __init__(self, cell: Buffer, type: str | None, summed: bool) -> None:
        self.cell, self.type, self.summed = cell, type, summed


class _Loop(NamedTuple):
    end: Label
    next: Label
    variables: dict[str, _Variable]


def inline(builder: Builder, closure: Closure, args: tuple[Any, ...], keywords: Any) -> Any:
    definition = closure.definition
    parameters = [arg.arg for arg in definition.args.posonlyargs + definition.args.args]
    names = closure.defaults | dict(zip(parameters, args, strict=False)) | keywords
    if definition.args.vararg:
        names[definition.args.vararg.arg] = args[len(parameters) :]
    elif len(args) > len(parameters):
        raise SubsetError("too many arguments")
    if isinstance(definition, ast.Lambda):
        return Evaluator(builder, closure, names).value(definition.body)
    return _Frame(builder, closure, names, definition).result()


class _Frame(Evaluator):
    def __init__(
        self, builder: Builder, closure: Closure, names: dict[str, Any], function: ast.FunctionDef
    ) -> None:
        super().__init__(builder, closure, names)
        self.body, self.flow = function.body, flow_of(function)
        self.loops: list[_Loop] = []
        self.merge: Merge | None = None

    def result(self) -> Any:
        if not self.flow.returns_from_loop:
            return (self.run(self.body) or _Outcome()).value
        self.merge = Merge(self.builder)
        with self.builder.escapable() as self.end:
            self.run(self.body)
        return self.merge.result() if self.merge.values else None

    def run(self, block: list[ast.stmt]) -> _Outcome | None:
        for position, statement in enumerate(block):
            try:
                if isinstance(statement, ast.If) and not self.merge and returns(statement):
                    return self.fork(statement, block[position + 1 :])
                outcome = getattr(self, type(statement).__name__)(statement)
            except Exception as error:
                error.add_note(f"reading {self.path}:{statement.lineno}")
                raise
            if isinstance(outcome, _Outcome):
                return outcome
        return None

    def Expr(self, node: ast.Expr) -> None:
        self.value(node.value)

    def Pass(self, node: ast.stmt) -> None:
        pass

    Assert = Pass

    def FunctionDef(self, node: ast.FunctionDef) -> None:
        self.names[node.name] = self.Lambda(node)

    def Assign(self, node: ast.Assign) -> None:
        value = self.value(node.value)
        for target in node.targets:
            self.assign(target, value)

    def AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.value(node.value))

    def AugAssign(self, node: ast.AugAssign) -> None:
        target, value = node.target, self.value(node.value)
        in_memory = not isinstance(target, ast.Name) or isinstance(self.value(target), _Variable)
        if in_memory and isinstance(node.op, ast.Add | ast.Sub):
            self.assign(target, value if isinstance(node.op, ast.Add) else neg(value), adds=True)
        else:
            self.assign(target, arithmetic(node.op, self.value(target), value))

    def assign(self, target: ast.expr, value: Any, adds: bool = False) -> None:
        match target:
            case ast.Name(name) if adds:
                self.keep(name, self.value(target), value)
            case ast.Name(name):
                self.names[name] = value
            case ast.Tuple(parts):
                for part, item in zip(parts, value, strict=True):
                    self.assign(part, symbolic(item))
            case ast.Attribute(owner, name) if isinstance(
                record := self.value(owner), RecordPointer
            ):
                record.put(self.builder, name, value, adds)
            case ast.Subscript(owner, index) if isinstance(array := self.value(owner), View):
                chosen = picks(array, self.value(index))
                if not array.part_shape(chosen):
                    array.put(array.part_index(chosen, ()), value, adds)
                elif adds:
                    raise SubsetError("there is no arithmetic on whole arrays")
                else:
                    array.assign(value, chosen)
            case _:
                raise SubsetError(f"cannot assign to {ast.unparse(target)}")

    # Branches

    def fork(self, node: ast.If, rest: list[ast.stmt]) -> _Outcome | None:
        """A branch that may return: each arm runs on to the end of the function."""
        test, arms = truth(self.value(node.test)), (node.body + rest, node.orelse + rest)
        if test.op == "const":
            return self.run(arms[0] if test.value else arms[1])
        mark = watermark()
        blocks, outcomes, _ = self.run_arms(arms)
        values = [outcome.value if outcome else None for outcome in outcomes]
        return _Outcome(join(self.builder, test, blocks, (values[0], values[1]), mark))

    def If(self, node: ast.If) -> _Outcome | None:
        test, arms = truth(self.value(node.test)), (node.body, node.orelse)
        if test.op == "const":
            return self.run(arms[0] if test.value else arms[1])
        mark = watermark()
        blocks, outcomes, (yes, no) = self.run_arms(arms)
        if outcomes[0] or outcomes[1]:
            # What follows belongs to the arm that goes on, so that arm's code may follow too.
            going_on = 1 if outcomes[0] else 0
            self.builder.branch(negate(test) if going_on == 0 else test, blocks[1 - going_on], [])
            self.builder.block += blocks[going_on]
            self.names.update((yes, no)[going_on])
            return outcomes[0] and outcomes[1]
        live = [name for name in yes if name in no and name in self.flow.live[node]]
        live = [name for name in live if yes[name] is not no[name]]
        values = tuple(yes[name] for name in live), tuple(no[name] for name in live)
        self.names.update(zip(live, join(self.builder, test, blocks, values, mark), strict=True))
        return None

    def run_arms(self, arms: tuple[list[ast.stmt], ...]) -> tuple[Any, ...]:
        """The blocks, outcomes and final names of the arms, each run from the names as they are."""
        before, results = dict(self.names), []
        for arm in arms:
            with self.builder.aside() as block:
                outcome = self.run(arm)
            results.append((block, outcome, dict(self.names)))
            self.names.clear()
            self.names.update(before)
        return tuple(zip(*results, strict=True))

    def Return(self, node: ast.Return) -> _Outcome:
        value = self.value(node.value) if node.value else None
        if self.merge:
            self.merge.offer(value)
            self.builder.exit(self.end)
        return _Outcome(value)

    # Loops

    def For(self, node: ast.For) -> _Outcome | None:
        passes = self.value(node.iter)
        if isinstance(passes, Tensor):
            self.loop(node, passes.shape[0], False, passes.get)
        elif isinstance(passes, Range):
            self.loop(
                node, passes.passes, passes.lanes, lambda i: add(passes.start, mul(i, passes.step))
            )
        else:
            for item in passes:
                self.assign(node.target, symbolic(item))
                if outcome := self.run(node.body):
                    return outcome
        return None

    def While(self, node: ast.While) -> None:
        self.loop(node, ENDLESS, False, None)

    def loop(self, node: ast.For | ast.While, count: Any, lanes: bool, counter: Any) -> None:
        builder, variables = self.builder, self.carry(node)
        before = dict(self.names)
        with builder.escapable() as end, builder.loop(count, lanes) as index:
            for name, variable in variables.items():
                if variable.summed:
                    self.names[name] = variable
                elif variable.type:
                    self.names[name] = builder.read(variable.cell, ZERO, variable.type)
            if isinstance(node, ast.For):
                self.assign(node.target, counter(index))
            else:
                with builder.when(negate(truth(self.value(node.test)))):
                    builder.exit(end)
            with builder.escapable() as next_pass:
                self.loops.append(_Loop(end, next_pass, variables))
                if not self.run(node.body):
                    self.write_back()
                self.loops.pop()
        for name in set(self.flow.carried[node]) & set(before) - set(variables):
            if self.names[name] is not before[name]:
                raise SubsetError(f"only scalars change from pass to pass, which {name} is not")
        self.names.clear()
        self.names.update(before)
        for name, variable in variables.items():
            if variable.type:
                self.names[name] = builder.read(variable.cell, ZERO, variable.type)

    def carry(self, node: ast.For | ast.While) -> dict[str, _Variable]:
        variables = {}
        for name in self.flow.carried[node]:
            value = symbolic(self.names.get(name))
            if name not in self.names:
                variables[name] = _Variable(self.builder.alloc(name, ONE, zeroed=True), None, False)
            elif isinstance(value, Expr):
                cell = self.builder.cell(name, value)
                variables[name] = _Variable(cell, value.type, name in self.flow.summed[node])
        return variables

    def write_back(self) -> None:
        for name, variable in self.loops[-1].variables.items():
            if not variable.summed and isinstance(self.names.get(name), Expr):
                self.keep(name, variable, self.names[name])

    def keep(self, name: str, variable: _Variable, value: Any) -> None:
        variable.type = variable.type or value.type
        if value.type == FLOAT and variable.type != FLOAT:
            raise SubsetError(f"{name} becomes a float in a loop, so start it as one")
        self.builder.store(variable.cell, ZERO, convert(value, variable.type), variable.summed)

    def Break(self, node: ast.Break | ast.Continue) -> _Outcome:
        self.write_back()
        loop = self.loops[-1]
        self.builder.exit(loop.end if isinstance(node, ast.Break) else loop.next)
        return _Outcome()

    Continue = Break
