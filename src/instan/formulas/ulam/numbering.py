"""Labels as subscripts: text, and numbers on an axis whose labels are numbers too."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from instan.errors import DataError
from instan.files.labels import by_label, numbered_labels
from instan.formulas.tree import Line, Node, suggestion
from instan.formulas.ulam.expand import indexed_axes
from instan.formulas.ulam.scope import Column


def as_positions(lines: Sequence[Line], columns: Mapping[str, Column]) -> list[Line]:
    """The lines with each such label at its position, as the fit will read it."""
    axes = {
        axis: labels
        for axis, names in indexed_axes(lines).items()
        for name in names
        if name in columns and (labels := columns[name].labels)
    }

    def position(node: Node, name: str, labels: Sequence[str]) -> Node:
        if node.calls(":"):
            return replace(node, args=tuple(position(end, name, labels) for end in node.args))
        if node.kind == "text":
            if node.value not in labels:
                hint = suggestion(node.value, labels)
                raise node.fault(f"`{name}` has no label {node.quoted}.{hint}", DataError)
            return node.make("number", labels.index(node.value) + 1)
        if node.constant is None or not numbered_labels(labels):
            return node
        if node.constant not in (positions := numbered_labels(labels)):
            raise node.fault(by_label(name, labels), DataError)
        return node.make("number", positions[node.constant])

    def rule(node: Node) -> Node | None:
        if node.kind != "index" or node.args[0].kind != "name" or node in sizes:
            return None
        base, *subscripts = (each.rewrite(rule) for each in node.args)
        for axis, subscript in enumerate(subscripts):
            if labels := axes.get((base.value, axis)):
                subscripts[axis] = position(subscript, base.value, labels)
        return replace(node, args=(base, *subscripts))

    sizes = {line.left for line in lines if line.type and line.left.value == "["}
    return [line.rewrite(rule) for line in lines]
