"""What a checked tree must satisfy, and ways to damage a program."""

import re

from instan.library import signatures
from instan.library.types import INT, REAL, UNKNOWN, VOID
from instan.stan import diagnose, tree
from instan.stan.syntax.words import RECENT, RESERVED

PIECES = re.compile(r"//[^\n]*|\w+|\s+|.", re.DOTALL)
SPARE = [
    *sorted(RESERVED | RECENT),
    *"()[]{}<>,;:?|~^'%\\+-*/=!.\"#$\n\0é∼",
    *(".*", "./", "+=", "<-", "&&", "%/%", "/*", ".1", "0", "1.5", "1e999", "2i", "T[0,]", "[1]"),
    *("normal_rng", "normal_lupdf", "reduce_sum", "ode_rk45", "lp__", "if_else", "#include"),
]


def messages(code, severity="error"):
    return [d for d in diagnose(code) if d.severity == severity]


def mutate(code, random):
    """The program with a few of its tokens removed, replaced, moved or repeated."""
    pieces = PIECES.findall(code)
    for _ in range(random.choice([1, 1, 1, 2, 3, 8])):
        words = [k for k, piece in enumerate(pieces) if piece.strip()]
        if not words:
            break
        k, other = random.choice(words), random.choice(words)
        alike = [p for p in pieces if p.isidentifier() and p not in RESERVED] or ["x"]
        match random.randrange(8):
            case 0:
                del pieces[k]
            case 1:
                pieces[k] = random.choice(SPARE)
            case 2:
                pieces.insert(k, f" {random.choice(SPARE)} ")
            case 3:
                pieces[k], pieces[other] = pieces[other], pieces[k]
            case 4:
                pieces[k:k] = pieces[other : other + random.randrange(30)]
            case 5:
                del pieces[k : k + random.choice([3, 10, 30, len(pieces)])]
            case _:
                names = [j for j in words if pieces[j] in alike] or words
                pieces[random.choice(names)] = random.choice(alike)
    return "".join(pieces)


def verify(program):
    """Assert the guarantees that the docstrings of `tree` give."""
    roots = [f.body for f in program.functions] + [s for b in program.blocks.values() for s in b]
    for node in tree.walk(*roots):
        assert not isinstance(node, tree.Broken), node
        assert node.span.line >= 1
        if isinstance(node, tree.Expression):
            assert node.type != UNKNOWN, node
            assert not (node.varies and node.type.discrete), node
        match node:
            case tree.Variable(name):
                assert node.declaration.name == name and node.declaration.type == node.type
            case tree.Call(_, arguments) if isinstance(node.callee, tree.Definition):
                assert [a.type for a in arguments] == [a.type for a in node.callee.arguments]
            case tree.Call(name, arguments):
                given = tuple(a.type for a in arguments)
                if not any(isinstance(a, tree.FunctionName) for a in arguments):
                    match = signatures.resolve(re.sub("_lup(.f)$", r"_lp\1", name), given)
                    assert match.cost == 0 and match.result == node.type, node
            case tree.Promote(value):
                assert value.type != node.type and value.type.rank == node.type.rank
            case tree.Assign(target, value):
                assert target.type == value.type
                assert all(path[0].declaration.reassigned for path in tree.paths(target))
            case tree.Declaration() if node.value:
                assert node.value.type == node.type
            case tree.If(test) | tree.While(test) | tree.Conditional(test):
                assert test.type == INT
            case tree.Sized():
                assert all(size.type == INT for size in node.dims + node.sizes)
                assert len(node.dims + node.sizes) == node.type.rank
            case tree.Sample(density, truncation):
                assert density.type == REAL and density.drops_constants
                if truncation:
                    assert bool(truncation.lower) == bool(truncation.at_lower)
                    assert bool(truncation.upper) == bool(truncation.at_upper)
            case tree.Perform(call):
                assert call.type == VOID
