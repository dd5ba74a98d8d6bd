"""Rewriting shorthands, until each line is about one name or one multivariate draw."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from instan.compiler.stan import Diagnostic
from instan.errors import DataError
from instan.formulas.naming import fresh
from instan.formulas.parser import fill
from instan.formulas.tree import Line, Node, error_at, renaming, suggestion
from instan.formulas.ulam.families import density_of, is_distribution
from instan.formulas.ulam.functions import LINKS, MACROS, overloads
from instan.formulas.ulam.scope import Column

_CONSTANTS = {"pi": "pi()", "Inf": "positive_infinity()", "TRUE": "1", "FALSE": "0"}
# A family, the inverse link on its argument at some position, and the family that has it built in.
FUSED = {
    "bernoulli": ("inv_logit", 0, "logit"),
    "binomial": ("inv_logit", 1, "logit"),
    "poisson": ("exp", 0, "log"),
    "neg_binomial_2": ("exp", 0, "log"),
}


def unlink(line: Line) -> Line:
    """`logit(p) <- x` is `p <- inv_logit(x)`. Other lines are checked and left as they are."""
    left, subject = line.left, line.subject
    if subject.kind == "call" and subject.value != "c":
        if line.arrow == "~":
            raise left.fault("Only names go left of `~`. Put the transformed column in `data`.")
        if subject.value not in LINKS or len(subject.args) != 1:
            raise subject.fault(f"{subject.quoted} is not a link. They are {', '.join(LINKS)}.")
        left = subject.args[0].at(*line.subscripts)
        line = replace(line, left=left, right=line.right.into(LINKS[subject.value]))
    if not line.members or any(member.kind != "name" for member in line.members):
        raise left.fault("The left is a name, `name[index]`, `c(names)` or `link(name)`.")
    called = line.right.value if line.right.kind == "call" else ""
    is_function = not called[:1].isalpha() or called in MACROS or overloads(called)
    if line.arrow != "~" and not is_function and is_distribution(called):
        raise line.right.fault(f"`{called}` is a distribution, so it follows `~`, and not `<-`.")
    if line.arrow == "~" and line.block:
        raise left.fault(f"`{line.block}>` belongs on a line with `<-`, not on one with `~`.")
    return line


def declared_axes(line: Line) -> tuple[Node, ...]:
    """The subscripts on a line's left, and then the sizes in its type."""
    return line.subscripts + (line.type.args if line.type else ())


def subscripts_of(lines: Sequence[Line]) -> Iterator[tuple[str, int, Node]]:
    """Each subscript or declared size, after the name and the axis that it belongs to."""
    for line in lines:
        places = [(n.args[0], n.args[1:]) for n in line.walk() if n.kind == "index"]
        if line.type:
            places.append((line.subject, declared_axes(line)))
        for base, subscripts in places:
            for owner in base.names:
                yield from ((owner, axis, node) for axis, node in enumerate(subscripts))


def indexed_axes(lines: Sequence[Line]) -> dict[tuple[str, int], list[str]]:
    """For each axis of each name, the names that subscript it."""
    axes: dict[tuple[str, int], list[str]] = {}
    for owner, axis, subscript in subscripts_of(lines):
        if subscript.kind == "name":
            axes.setdefault((owner, axis), []).append(subscript.value)
    return axes


def shared_indices(lines: Sequence[Line]) -> list[list[str]]:
    """Groups of names that subscript the same axis, so that a label must mean one thing in all."""
    groups: list[list[str]] = []
    for names in indexed_axes(lines).values():
        joined = [name for group in groups if set(group) & set(names) for name in group]
        groups = [group for group in groups if not set(group) & set(names)]
        groups.append(list(dict.fromkeys(joined + names)))
    return groups


class Expansion:
    """`lines` and `columns` after the rewriting, which may add to both."""

    def __init__(
        self, lines: Sequence[Line], columns: Mapping[str, Column], flat: Container[str] = ()
    ) -> None:
        self.columns = dict(columns)
        self.defined = {member.value for line in lines for member in line.members}
        self._derived = {m.value for line in lines if line.arrow != "~" for m in line.members}
        mentions = [node for line in lines for node in line.walk() if node.kind == "name"]
        self.taken = {*columns, *(node.value for node in mentions)}
        known = self.defined | set(columns)
        unset = {n.value: n for n in mentions if n.value in flat and n.value not in known}
        self.defined |= set(unset)
        lines = [*lines, *(_declaration(node) for node in unset.values())]
        self.lines = [each for line in lines for each in self._split(self._resolve(line))]

    def fresh(self, name: str, place: Node) -> Node:
        self.taken.add(name := fresh(name, self.taken))
        return place.make("name", name)

    def _resolve(self, line: Line) -> Line:
        """Names with a meaning of their own, and map2stan's `a|g` for `a[g]`."""

        def rule(node: Node) -> Node | None:
            if node.calls("&") and node.args[1].kind == "index" and line.arrow == "~":
                mark, *ends = node.args[1].args
                if mark.span.text == "T":
                    bounds = mark.make("text", "T").at(*(end.rewrite(rule) for end in ends))
                    return replace(node, args=(node.args[0].rewrite(rule), bounds))
            if running := self._running_sum(node):
                return running
            if node.calls("|") and self._is_index(*node.args):
                return replace(node, kind="index", value="[")
            if node.kind != "name" or node.value in self.defined or node.value in self.columns:
                return None
            if node.value == "i":
                return node.make("loop", 0)
            return fill(_CONSTANTS[node.value], node, {}) if node.value in _CONSTANTS else None

        if line.condition and line.arrow == "~" and self._is_index(line.left, line.condition):
            line = replace(line, left=line.left.at(line.condition), condition=None)
        line = line.rewrite(rule)
        if [each.kind for each in line.subscripts] == ["loop"] and not self._is_prior(line):
            line = replace(line, left=line.subject)
        observed = line.subject.value in self.columns
        return replace(line, gathers=True) if observed and line.subscripts else line

    def _running_sum(self, node: Node) -> Node | None:
        """`sum(w[1:g])` looks up a cumulative sum, which is made once and not for each row."""
        inner = node.args[0] if node.calls("sum") and len(node.args) == 1 else node
        if inner is node or inner.kind != "index" or len(inner.args) != 2:
            return None
        base, span = inner.args
        if base.kind != "name" or not span.calls(":") or span.args[0].constant != 1:
            return None
        column = self.columns.get(span.args[1].value) if span.args[1].kind == "name" else None
        counts = column and column.values.ndim == 1 and (column.values >= 1).all()
        return node.make("call", "cumulative_sum", base).at(span.args[1]) if counts else None

    def _is_prior(self, line: Line) -> bool:
        return line.arrow == "~" and line.members[0].value not in self.columns

    def _is_index(self, base: Node, index: Node) -> bool:
        known = base.value in self.columns or base.value in self._derived
        unknown = (base.kind == "name" and not known) or base.calls("c")
        return unknown and index.kind == "name" and index.value in self.columns

    def _split(self, line: Line) -> Iterator[Line]:
        if line.subject.calls("c") and line.arrow == "~" and density_of(line.right).support.rank:
            yield line
            return
        for member in line.members:
            left = replace(line.left, args=(member, *line.subscripts))
            yield replace(line, left=left if line.subscripts else member)

    def skip(self) -> None:
        """Turn each `y | condition ~ skip()` into a condition of the other lines about y.

        That is `.kept(condition)`: a negation, which predictions can find and remove.
        """
        skips = [line for line in self.lines if line.skips]
        self.lines = [line for line in self.lines if not line.skips]
        for skip in skips:
            if not skip.condition or skip.right.args or skip.gathers:
                raise skip.right.fault("Write `name | condition ~ skip()` to leave some rows out.")
            name = skip.subject.value
            others = [x for x in self.lines if x.arrow == "~" and name in x.subject.names]
            if not others:
                raise skip.left.fault(f"{skip.subject.quoted} has no other line with `~`.")
            kept = skip.condition.into(".kept")
            self.lines = [_provided(x, kept) if x in others else x for x in self.lines]

    def impute(self, allowed: bool = True) -> None:
        """Give parameters to the missing values of each column that has a line, or a merge."""
        merged: set[str] = set()
        for line in list(self.lines) if allowed else ():
            for node in line.walk():
                if node.calls("merge_missing"):
                    merged.add(self._merge_by_hand(node))
        for name, column in list(self.columns.items()):
            uses = [n for line in self.lines for n in line.walk() if n.kind == "name"]
            uses = [node for node in uses if node.value == name]
            if not column.missing.any() or not uses or (name in merged and len(uses) == 1):
                continue
            own = [line for line in self.lines if name in line.subject.names]
            fix = "Leave such rows out."
            if allowed and name in merged:
                fix = "Read the merged vector in its place."
            elif allowed and own:
                discrete = any(density_of(line.right).discrete for line in own)
                if column.values.ndim == 1 and (discrete or not column.labels):
                    self._impute(uses[0], discrete)
                    continue
                if column.values.ndim == 2:
                    fix += " To impute them, give each column a name, as in `c(y1, y2) ~`."
            elif allowed and not column.labels:
                fix = f"Leave such rows out, or add a line such as `{name} ~ dnorm(m, s)`."
            count = int(column.missing.sum())
            more = f", and so are {count - 1:,} more" if count > 1 else ""
            raise uses[0].fault(f"{column.first(column.missing)}{more}. {fix}", DataError)

    def places(self, column: Node) -> Node:
        """A new column, which numbers the missing values and is 0 elsewhere."""
        missing = self.columns[column.value].missing
        places = self.fresh(f"{column.value}_missing", column)
        numbers = np.cumsum(missing) * 1.0 * missing
        self.columns[places.value] = Column(places.value, numbers, gaps_of=column.value)
        return places

    def _declare(self, column: Node, imputed: Node, type: str = "vector") -> Line:
        count = self.fresh(f"N_{column.value}_missing", column)
        total = self.columns[column.value].missing.sum()
        self.columns[count.value] = Column(count.value, np.array(total, float))
        return _declaration(imputed, column.make("call", type, count))

    def _merge_by_hand(self, call: Node) -> str:
        kinds = [each.kind for each in call.args]
        if kinds != ["name", "name"] or call.args[0].value not in self.columns:
            raise call.fault("Write `merge_missing(column, name_for_its_missing_values)`.")
        column, imputed = call.args
        whole = replace(call, args=(*call.args, self.places(column)))
        self.lines = [
            line.rewrite(lambda n: whole if n.span == call.span and n.calls(call.value) else None)
            for line in self.lines
        ]
        self.lines.append(self._declare(column, imputed))
        return column.value

    def _impute(self, column: Node, discrete: bool) -> None:
        name, places = column.value, self.places(column)
        imputed, merged = (
            self._conventional(f"{name}_{end}", column) for end in ("impute", "merge")
        )
        lines = []
        for line in self.lines:
            filled = line.rewrite(renaming({name: merged.value}))
            if not line.gathers and any(
                name in x.names for x in line.subscripts
            ):  # `a[x] ~` is about the groups
                filled = line
            # A joint density cannot be parted into its seen and unseen rows.
            if line.left.value != name or density_of(line.right).support.rank:
                lines.append(filled)
                continue
            unseen = replace(
                filled, left=replace(imputed, span=line.left.span).at(places), type=None
            )
            lines.append(only(replace(filled, left=line.left), places, "== 0"))
            lines.append(only(replace(unseen, gathers=True), places, "> 0"))
        merge = Line(merged, "<<-", column.into("merge_missing", imputed, places))
        self.lines = [
            *lines,
            merge,
            self._declare(column, imputed, "int" if discrete else "vector"),
        ]
        if discrete:  # an int has no NaN, and no line reads what stands in its place
            known = self.columns[name]
            values = np.nan_to_num(known.values, nan=np.fmin.reduce(known.values, initial=1))
            self.columns[name] = replace(known, values=values)
            value = fill("ifelse(k > 0, z[k], x)", column, {"k": places, "z": imputed, "x": column})
            self.lines[-2] = Line(merged, "<-", value, type=column.make("call", "int"))

    def _conventional(self, name: str, place: Node) -> Node:
        """A name that the user's lines may already read, expecting us to define it."""
        free = name not in self.defined and name not in self.columns
        self.taken.add(name)
        return place.make("name", name) if free else self.fresh(name, place)

    def require_known(self, others: Sequence[str], hint: Callable[[str], str]) -> None:
        """Refuse names that have no line and no column. `others` are the data's other names, and
        `hint` gives any remedy that the data know of.
        """
        for line in self.lines:
            if line.arrow == "~":
                density_of(line.right)  # `y ~ a + b * x` needs another fix than priors
        known = {*self.columns, *(m.value for line in self.lines for m in line.members)}
        mentions = (n for line in self.lines for n in line.walk() if n.kind == "name")
        otherwise = " Give it a prior. A value that R would take from the workspace goes in `data`."
        unknown: dict[str, Diagnostic] = {}
        for node in mentions:
            if node.value not in known and node.value not in unknown:
                text = node.span.text
                fix = hint(text.strip("`")) or suggestion(text, [*known, *others]) or otherwise
                unknown[node.value] = node.span.point(
                    f"{node.quoted} is not in the data, and no line defines it.{fix}"
                )
        if unknown:
            raise error_at(list(unknown.values())[:20], DataError)

    def fused(self) -> list[Line]:
        """The lines, with each linear model passed to a family that has its link built in."""
        linear: dict[str, Node] = {}
        lines, taken = list(self.lines), set(self.taken)
        for line in self.lines:
            density = density_of(line.right) if line.arrow == "~" else None
            if not density or density.name not in FUSED or any(density.cut):
                continue
            name, arguments = density.name, list(density.arguments)
            inverse, position, suffix = FUSED[name]
            linked = arguments[position]
            source = _only_definition(linked.value, lines) if linked.kind == "name" else None
            if linked.value not in linear and source and source.right.calls(inverse):
                linear[linked.value] = source.left.make(
                    "name", fresh(f"{suffix}_{linked.value}", taken)
                )
                taken.add(linear[linked.value].value)
                inner = Line(linear[linked.value], source.arrow, source.right.args[0])
                outer = replace(source, right=inner.left.into(inverse))
                lines[(k := lines.index(source)) : k + 1] = [outer, inner]
            if source and source.right.calls(inverse):
                arguments[position] = replace(linear[linked.value], span=linked.span)
                if name == "binomial" and arguments[0].constant == 1:
                    name, arguments = "bernoulli", arguments[1:]
                fused = line.right.make("call", f"{name}_{suffix}", *arguments)
                lines[lines.index(line)] = replace(line, right=fused)
        return lines


def _declaration(name: Node, type: Node | None = None) -> Line:
    return Line(name, "~", name.make("empty"), type=type)


def only(line: Line, column: Node, test: str) -> Line:
    """The line for those of its rows in which a column passes a test."""
    return _provided(line, fill(f"x {test}", line.left, {"x": column}))


def _provided(line: Line, condition: Node) -> Line:
    return replace(
        line, condition=line.condition.into("&", condition) if line.condition else condition
    )


def _only_definition(name: str, lines: Sequence[Line]) -> Line | None:
    found = [line for line in lines if line.arrow != "~" and line.subject.value == name]
    plain = len(found) == 1 and not (found[0].condition or found[0].subscripts)
    return found[0] if plain else None


def inline(node: Node, lines: Sequence[Line], within: tuple[str, ...] = ()) -> Node:
    """The expression with its derived names written out, where each has one plain definition."""

    def rule(name: Node) -> Node | None:
        if name.kind != "name" or name.value in within:
            return None
        line = _only_definition(name.value, lines)
        return inline(line.right, lines, (*within, name.value)) if line else None

    return node.rewrite(rule)
