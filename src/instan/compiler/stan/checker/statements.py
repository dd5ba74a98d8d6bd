"""The rules for statements."""

from instan.compiler.library import signatures
from instan.compiler.library.types import INT, REAL, UNKNOWN, VOID, Type
from instan.compiler.stan import tree
from instan.compiler.stan.checker.advice import described
from instan.compiler.stan.checker.calls import CallChecker
from instan.compiler.stan.checker.context import DATA_BLOCKS, integer
from instan.compiler.stan.diagnostics import brief, quoted

_OLD_CDFS = {"lcdf": "cdf_log", "lccdf": "ccdf_log"}


class StatementChecker(CallChecker):
    loops = 0

    def statements(self, statements: list[tree.Statement]) -> None:
        checked: list[tree.Statement] = []
        shared = None
        for statement in statements:
            if not isinstance(statement, tree.Declaration):
                checked.append(self.statement(statement))
                continue
            assert statement.sized
            if statement.sized is not shared:
                self._sized(statement.sized, statement)
            shared = statement.sized
            checked += self._declaration(statement)
        statements[:] = checked

    def statement(self, node: tree.Statement) -> tree.Statement:
        self.descend(node)
        match node:
            case tree.Sample():
                self.permit(node, "~", "increment")
                self.density(node.density)
                if node.truncation:
                    self._truncation(node.truncation, node.density)
            case tree.Assign():
                self._assign(node)
            case tree.Increment():
                self._increment(node)
            case tree.Block():
                with self.scope():
                    self.statements(node.statements)
            case tree.For():
                node.lower = self.expect(node.lower, INT, "The start of a loop")
                node.upper = self.expect(node.upper, INT, "The end of a loop")
                node.body = self._loop(node.body, node.variable)
            case tree.ForEach():
                node.container = self.expression(node.container)
                node.variable.type = self._item_type(node.container)
                node.body = self._loop(node.body, node.variable)
            case tree.While():
                node.test = self.test(node.test)
                node.body = self._loop(node.body, None)
            case tree.If():
                node.test = self.test(node.test)
                node.then = self.statement(node.then)
                node.otherwise = node.otherwise and self.statement(node.otherwise)
            case tree.Perform():
                self._perform(node)
            case tree.Message():
                node.items = [self.expression(item) for item in node.items]
            case tree.Return():
                self._return(node)
            case tree.Jump() if not self.loops:
                self.report.error("place", node.span, f"`{node.kind}` may stand only in a loop.")
        self.depth -= 1
        return node

    def _declaration(self, node: tree.Declaration) -> list[tree.Statement]:
        if node.role == "top" and self.block.endswith("parameters") and _holds_int(node.type):
            self._discrete(node)
        self.declare(node)
        if node.value is None:
            return [node]
        value = node.value = self.expect(node.value, node.type, f"The value of `{node.name}`")
        uses = [use for use in tree.variables(value) if use.declaration is node]
        if not uses:
            return [node]
        # A value that reads its own variable needs that to exist first.
        target = self.expression(tree.Variable(node.name, span=node.span))
        node.value, node.reassigned = None, True
        return [node, tree.Assign(target, value, span=node.span.to(value.span))]

    def _discrete(self, node: tree.Declaration) -> None:
        """An int parameter is summed out, and only then may a transformed parameter be an int."""
        if node.type.parts:
            message = f"`{node.name}` is a tuple, which cannot hold an int in {self.block}."
            self.report.error("type", node.span, message, "Declare the int on its own.")
        elif self.block != "parameters" and not any(map(tree.is_discrete, self.declared)):
            message = f"`{node.name}` cannot be an int: the parameters are all continuous."
            fix = "Declare it in `transformed data` or `generated quantities`, or inside `{ }`."
            self.report.error("type", node.span, message, fix)

    def _sized(self, sized: tree.Sized, of: tree.Declaration) -> None:
        for part in sized.parts:
            self._sized(part, of)
        for extents in (sized.dims, sized.sizes):
            # A size that stands twice, as K does for `cov_matrix[K]`, is checked only once.
            checked = {size: self._size(size, of) for size in dict.fromkeys(extents)}
            extents[:] = [checked[size] for size in extents]
        if sized.constraint and of.role != "top":
            what = "bounds" if sized.bounds else f"the constraint `{sized.constraint}`"
            who = "A variable declared in `model`" if self.block == "model" else "A local variable"
            fix = f"Declare a plain `{sized.type.base}`; only a block's own variables are checked."
            self.report.error("place", sized.span, f"{who} cannot have {what}.", fix)
        sized.bounds = [self._bound(bound, sized.type) for bound in sized.bounds]

    def _size(self, size: tree.Expression, of: tree.Declaration) -> tree.Expression:
        if size.type == UNKNOWN or isinstance(size, tree.Literal):
            size = self.expect(size, INT, "A size")
        for node in tree.walk(size) if of.role == "top" else ():
            if isinstance(node, tree.Call) and node.name.endswith("_rng"):
                message = f"The size of `{of.name}` cannot be drawn here."
            elif tree.is_use(node) and node.declaration.block not in DATA_BLOCKS:
                message = f"The size of `{of.name}` must come from data, and `{node.name}` is not."
            else:
                continue
            self.report.error("place", node.span, message, "Compute it in `transformed data`.")
        return size

    def _bound(self, bound: tree.Expression, type: Type) -> tree.Expression:
        if bound.type == UNKNOWN:
            bound = self.expression(bound)
        scalar = INT if type.base == "int" else REAL
        if type == UNKNOWN or bound.type.scalar or type.scalar:
            return self.convert(bound, scalar, f"A bound of {described(type)}")
        return self.convert(bound, type, "A bound that is not a single number")

    def _loop(self, body: tree.Statement, variable: tree.Declaration | None) -> tree.Statement:
        self.loops += 1
        with self.scope():
            if variable:
                self.declare(variable)
            body = self.statement(body)
        self.loops -= 1
        return body

    def _item_type(self, container: tree.Expression) -> Type:
        type = container.type
        if type.rank:
            return type.array(-1) if type.dims else REAL
        if type != UNKNOWN:
            is_ = f"{quoted(container.span)} is {described(type)}"
            fix = f"To count, write `1:{brief(container.span)}`." if type == INT else ""
            message = f"A loop runs over a range or a container, but {is_}."
            self.report.error("type", container.span, message, fix)
        return UNKNOWN

    def _increment(self, node: tree.Increment) -> None:
        kind = "increment" if node.accumulator == "target" else "jacobian"
        self.permit(node, f"{node.accumulator} +=", kind)
        value = node.value = self.expression(node.value)
        if value.type.base in ("int", "tuple"):
            what = f"What is added to `{node.accumulator}`"
            node.value = self.convert(value, REAL.array(value.type.dims), what)

    def _perform(self, node: tree.Perform) -> None:
        call = self.call(node.call, as_statement=True)
        if call.type not in (VOID, UNKNOWN):
            adds = node.call.name.endswith(("pdf", "pmf", "cdf"))
            fix = "Put `target +=` before it." if adds else "Assign it to a variable."
            message = f"`{node.call.name}` returns {described(call.type)}, which is lost here."
            self.report.error("type", node.span, message, fix)

    def _return(self, node: tree.Return) -> None:
        function = self.function
        node.value = node.value and self.expression(node.value)
        if function is None:
            self.report.error("place", node.span, "`return` may stand only in a function.")
        elif function.result == VOID and node.value:
            message = f"`{function.name}` is void, so it cannot return a value."
            fix = "Give it a result type instead of `void`."
            self.report.error("type", node.span, message, fix)
        elif node.value:
            what = f"The result of `{function.name}`"
            node.value = self.convert(node.value, function.result, what)
        elif function.result not in (VOID, UNKNOWN):
            message = f"`{function.name}` must return {described(function.result)}."
            self.report.error("type", node.span, message, "Put the value after `return`.")

    def _assign(self, node: tree.Assign) -> None:
        target = node.target = self.expression(self._flattened(node.target))
        paths = tree.paths(target)
        writable = [self._writable(path) for path in paths]
        if node.operator and isinstance(node.value, tree.Call):
            node.value.arguments = [target, self.expression(node.value.arguments[1])]
            value = self.operate(node.value)
        else:
            value = self.expression(node.value)
        if all(writable):
            node.value = self.convert(value, target.type, f"The value of {quoted(target.span)}")
            self._distinct(paths)

    def _flattened(self, target: tree.Expression) -> tree.Expression:
        """`x[:, 1]` for the old `x[:][1]`."""
        path = tree.paths(target)[0]
        for k, step in enumerate(path[:-1]):
            if isinstance(step, tree.Index) and any(type(i) is tree.Range for i in step.indices):
                brackets = [later for later in path[k:] if isinstance(later, tree.Index)]
                if len(brackets) < len(path) - k or path[-1] is not target:
                    break
                self.report.old(target.span, "Assigning to an index of a range", "x[a:b, i] = ...")
                indices = [index for bracket in brackets for index in bracket.indices]
                return tree.Index(step.value, indices, span=target.span)
        return target

    def _writable(self, path: list[tree.Expression]) -> bool:
        root, *steps = path
        for step in steps[:-1]:
            if isinstance(step, tree.Index) and any(i.type.dims for i in step.indices):
                message = "Only the last index of what is assigned to may pick several elements."
                fix = "Join the indices in one `[ ]`."
                self.report.error("assignment", step.span, message, fix)
                return False
        if not isinstance(root, tree.Variable):
            message = f"{quoted(root.span)} is not a variable, so it cannot be assigned to."
            is_call = isinstance(root, tree.Call)
            fix = "Apply the inverse function to the right side." if is_call else ""
            self.report.error("assignment", root.span, message, fix)
            return False
        if root.type == UNKNOWN:
            self.report.excused.add(root.name)
            return False
        declaration, name = root.declaration, root.name
        declaration.reassigned = True
        if declaration.role in ("argument", "loop"):
            what = "an argument" if declaration.role == "argument" else "a loop's variable"
            message, fix = f"`{name}` is {what}, which cannot change.", "Copy it to a new variable."
        elif declaration.block != self.block:
            home = declaration.block
            message = f"`{name}` belongs to `{home}`, and cannot be changed in `{self.block}`."
            fix = "Assign to a new variable declared in this block."
            if home == "parameters":
                fix = "Give it a distribution with `~`, or declare it in `transformed parameters`."
        else:
            return True
        self.report.error("assignment", root.span, message, fix)
        return False

    def _distinct(self, paths: list[list[tree.Expression]]) -> None:
        """An assignment may not write one place twice, nor write ints that its indices read."""
        keys = [tuple(map(_key, path)) for path in paths]
        first = dict(zip(keys[::-1], paths[::-1], strict=True))
        names = {key[0] for key in keys}
        for key, path in zip(keys, paths, strict=True):
            if any(first.get(key[: k + 1], path) is not path for k in range(len(key))):
                message = f"{quoted(path[-1].span)} may be assigned twice in this statement."
                self.report.error("assignment", path[-1].span, message, "Use two statements.")
            indices = [i for step in path if isinstance(step, tree.Index) for i in step.indices]
            for use in tree.walk(*indices, values_only=True):
                if tree.is_use(use) and use.name in names and _holds_int(use.type):
                    message = f"`{use.name}` is both assigned and used as an index here."
                    fix = "Copy the index to a variable first."
                    self.report.error("assignment", use.span, message, fix)

    def _truncation(self, node: tree.Truncation, density: tree.Call) -> None:
        known = density.type != UNKNOWN
        discrete = known and density.arguments[0].type.discrete
        wanted, what = (INT if discrete else REAL), "A truncation bound"
        lower = node.lower = node.lower and self.expect(node.lower, wanted, what)
        upper = node.upper = node.upper and self.expect(node.upper, wanted, what)
        if not known or any(bound and bound.type != wanted for bound in (lower, upper)):
            return
        if lower:
            below = self.operation("subtract", "-", lower, integer(1, lower)) if discrete else lower
            node.at_lower = self._cdf("lcdf" if upper else "lccdf", below, node, density)
        if upper:
            node.at_upper = self._cdf("lcdf", upper, node, density)

    def _cdf(
        self, method: str, at: tree.Expression, truncation: tree.Truncation, density: tree.Call
    ) -> tree.Call | None:
        family = density.name.rpartition("_")[0]
        rest = [a.value if isinstance(a, tree.Promote) else a for a in density.arguments[1:]]
        given = [argument.type for argument in (at, *rest)]
        for name in (f"{family}_{method}", f"{family}_{_OLD_CDFS[method]}"):
            if signatures.best(self.overloads(name), given):
                call = tree.Call(name, [at, *rest], conditioned=True, span=truncation.span)
                self.resolve(call, name)
                return call
        types = ", ".join(map(str, given))
        message = f"Truncation needs a function `{family}_{method}({types})`, and there is none."
        self.report.error("truncation", truncation.span, message, "Define it, or drop the `T[ ]`.")
        return None


def _holds_int(type: Type) -> bool:
    return type.base == "int" or any(map(_holds_int, type.parts))


def _key(step: tree.Expression) -> object:
    """Equal for two steps of a path if they may pick the same place."""
    if isinstance(step, tree.Index):
        return tuple(i.value if isinstance(i, tree.Literal) else None for i in step.indices)
    return step.number if isinstance(step, tree.Part) else step.span.text
