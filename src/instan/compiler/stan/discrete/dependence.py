"""What depends on the discrete parameters, and what a statement needs in order to run alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from instan.compiler.stan import tree
from instan.compiler.stan.discrete import nodes
from instan.compiler.stan.discrete.nodes import Declare, Names, but, names
from instan.compiler.stan.tree import LOOPS, Declaration, Statement, head, targets

# The branches and loops around a statement, outermost first.
Around = tuple[Any, ...]


def leaves(node: Statement, around: Around = ()) -> Iterator[tuple[Statement, Around]]:
    """The statements that hold no others."""
    if isinstance(node, (tree.Block, tree.If, *LOOPS)):
        around = around if isinstance(node, tree.Block) else (*around, node)
        for child in tree.children(node):
            if isinstance(child, Statement) and not isinstance(child, Declaration):
                yield from leaves(child, around)
    else:
        yield node, around


def changed(node: Statement) -> Names:
    return {node.declaration} if isinstance(node, Declare) else targets(node)


def kept(node: Any, keeps: Callable[[Any], Any]) -> Any:
    """With each leaf replaced by what `keeps` gives, and without what that leaves empty."""
    match node:
        case tree.Block(statements):
            found = [x for x in (kept(each, keeps) for each in statements) if x]
            return but(node, statements=found) if found else None
        case tree.If(test, then, otherwise):
            then, otherwise = kept(then, keeps), otherwise and kept(otherwise, keeps)
            if otherwise and not then:
                return but(node, test=nodes.negation(test), then=otherwise, otherwise=None)
            return then and but(node, then=then, otherwise=otherwise)
        case tree.For() | tree.ForEach() | tree.While():
            body = kept(node.body, keeps)
            return body and but(node, body=body)
    return keeps(node) or None


class Dependence:
    """A variable depends on all that was ever put in it, and on what steered that."""

    def __init__(self, body: tree.Block) -> None:
        self.body = body
        self.around = dict(leaves(body))
        self.jumps: dict[Statement, list[Statement]] = {}
        for leaf, around in self.around.items():
            if isinstance(leaf, tree.Jump):
                own = [x for x in around if isinstance(x, LOOPS)][-1]
                self.jumps.setdefault(own, []).append(leaf)
        self.reads = {leaf: self._reads(leaf) for leaf in self.around}

    def jumps_over(self, leaf: Statement) -> list[Statement]:
        return [jump for node in self.around[leaf] for jump in self.jumps.get(node, ())]

    def _reads(self, leaf: Statement) -> Names:
        steering = [x for each in (leaf, *self.jumps_over(leaf)) for x in self.around[each]]
        return names(leaf, *(x for node in steering for x in head(node)))

    def following(self, sources: Iterable[Declaration]) -> Names:
        """These variables, and all that depend on them."""
        found, count = set(sources), -1
        while count != (count := len(found)):
            for leaf, reads in self.reads.items():
                if reads & found:
                    found |= changed(leaf)
        return found

    def slice(
        self, goals: Iterable[Statement], is_given: Callable[[Declaration, int], bool]
    ) -> Any:
        """The goals, with the statements that they need.

        `is_given` says which variables need none, for a reader at some place in the body.
        """
        places = {leaf: k for k, x in enumerate(self.body.statements) for leaf, _ in leaves(x)}
        setters: dict[Declaration, list[Statement]] = {}
        for leaf in self.around:
            for variable in changed(leaf):
                setters.setdefault(variable, []).append(leaf)
        waiting, needed = list(goals), set()
        last = max((places[goal] for goal in waiting), default=0)
        while waiting:
            if (leaf := waiting.pop()) in needed or places[leaf] > last:
                continue
            needed.add(leaf)
            waiting += self.jumps_over(leaf)
            for variable in self.reads[leaf] & setters.keys():
                if not is_given(variable, places[leaf]):
                    waiting += setters[variable]
        return kept(self.body, lambda leaf: leaf in needed and leaf) or nodes.block()


def is_term(node: tree.Node) -> bool:
    return isinstance(node, tree.Sample | tree.Increment)


def pruned(factor: tree.Block) -> tree.Block:
    """Without what its term does not need."""
    found = Dependence(factor)
    return found.slice(filter(is_term, found.around), lambda variable, place: False)
