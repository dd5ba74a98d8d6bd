"""The passes in order: from a lowered program to the functions that the back end compiles."""

from collections.abc import Callable

from instan.compiler.ir.algebra import scope
from instan.compiler.ir.builder import Builder
from instan.compiler.ir.expr import FLOAT, Buffer, Expr, Symbol, in_order, lift, with_sizes
from instan.compiler.ir.statements import (
    FATAL,
    REJECT,
    Alloc,
    Block,
    Entry,
    Function,
    Read,
    Statement,
    Store,
    Subroutine,
    defined_in,
    free_in,
)
from instan.compiler.ir.verify import verify
from instan.compiler.passes.aliases import drop_copies
from instan.compiler.passes.carry import carry
from instan.compiler.passes.collapse import collapse
from instan.compiler.passes.differentiate import differentiate
from instan.compiler.passes.expand import Rule, open_calls
from instan.compiler.passes.fuse import fuse
from instan.compiler.passes.hoist import Setup, lasting
from instan.compiler.passes.pieces import in_pieces
from instan.compiler.passes.prune import prune
from instan.compiler.passes.rewriting import forget_ranges
from instan.compiler.passes.scopes import narrow_scopes
from instan.compiler.passes.simplify import Simplifier
from instan.compiler.passes.sums import write_sums
from instan.compiler.passes.tables import ahead_of_loops, precompute
from instan.compiler.passes.totals import spread_totals
from instan.compiler.passes.vectorise import mark_lanes, mark_nests

Watcher = Callable[[str, Block], None]


class Pipeline:
    def __init__(self, setup: Function, rule: Rule, watch: Watcher | None = None) -> None:
        self.function, self.rule, self.watch = setup, rule, watch or (lambda stage, block: None)
        self.simplifier = Simplifier()
        self.setup = Setup(self.simplifier.run(setup.body), setup.parameters)
        self.entries: list[Function] = []
        self.subroutines: list[Function] = []

    def after(self, name: str, body: Block) -> Block:
        """Show the watcher what a pass has made."""
        self.watch(name, body)
        return body

    def simplify(self, entry: Entry) -> Entry:
        self.watch("lowered", entry.body)
        for buffer in entry.parameters:
            if isinstance(buffer, Buffer) and buffer.size is not None:
                with self.simplifier.builder.aside(self.setup.block):
                    buffer.size = self.simplifier.extent(buffer.size)
        with scope(self.simplifier.checked), scope(self.simplifier.extents):
            body = self.after("simplify", self.simplifier.run(entry.body))
            body = self.after("prune", prune(body))
            return entry._replace(body=self.after("aliases", drop_copies(body)))

    def add(self, entry: Entry) -> Block:
        """Take a simplified entry through the other passes, and return its final body."""
        return self.add_opened(self.open(entry))

    def open(self, entry: Entry) -> Entry:
        """The passes that leave it as arithmetic in loops."""
        setup, target, body, after = self.setup, entry.target, entry.body, self.after
        effects = (FATAL, REJECT) if entry.hot else (FATAL,)
        if target is not None:
            body = after("totals", spread_totals(body, target))
        body = after("hoist", setup.take(body, effects))
        if target is not None:
            body = after("scopes", narrow_scopes(body))
            body = after("fuse", fuse(body, target, setup.static))
            body = after("collapse", collapse(body, target, setup))
        body = after("expand", open_calls(forget_ranges(body), self.rule, entry.adjoints or ()))
        body = after("sums", write_sums(body, setup.static, entry.hot))
        return entry._replace(body=after("hoist", setup.take(body, effects)))

    def add_opened(self, entry: Entry) -> Block:
        setup, target, body, after = self.setup, entry.target, entry.body, self.after
        if target is not None and entry.adjoints:
            body = differentiate(prune(body), target, entry.adjoints, setup.static)
            body = after("differentiate", prune(body))
        if entry.hot:
            body = after("nests", mark_nests(body, setup.static))
            body = after("tables", precompute(body, setup, setup.static))
            body = after("vectorise", mark_lanes(body))
            body = after("carry", carry(body))
        else:
            body = after("tables", ahead_of_loops(body))
            body = after("vectorise", mark_lanes(body))
        self.entries.append(_framed(entry, body))
        return body

    def share_out(self) -> None:
        """Cut the long loops of the last entry into pieces for threads."""
        body, functions = in_pieces(self.entries[-1].body, self.setup.static)
        self.entries[-1] = self.entries[-1]._replace(body=self.after("pieces", body))
        self.subroutines += functions

    def add_subroutine(self, subroutine: Subroutine) -> None:
        entry = subroutine.code
        body = prune(Simplifier().run(entry.body))
        body = write_sums(open_calls(forget_ranges(body), self.rule, entry.adjoints or ()), set())
        if entry.target is not None and entry.adjoints:
            body = prune(differentiate(body, entry.target, entry.adjoints, set()))
        function = _framed(entry, mark_lanes(body))
        self.subroutines.append(
            function._replace(result=None, retains=subroutine.retains, stack="grows")
        )

    def finish(self) -> tuple[list[Function], int]:
        """The set-up and the entries, and the size of the table between them."""
        static = self.setup.static
        needs = [in_order(with_sizes(free_in(entry.body)) & static) for entry in self.entries]
        cells = {symbol: lift(k) for k, symbol in enumerate(in_order(set().union(*needs)))}
        table = self.function.parameters[0]
        body = self.setup.block + [Store(table, cell, symbol) for symbol, cell in cells.items()]
        body = lasting(prune(write_sums(open_calls(body, self.rule), set())))
        body = _stored_early(body, table)
        self.watch("set-up", body)
        functions = [self.function._replace(body=body, polls=True, retains=True, stack="starts")]
        for entry in self.entries:
            body = _with_reads(entry.body, entry.parameters[0], cells)
            functions.append(entry._replace(body=body))
        functions += self.subroutines
        for function in functions:
            verify(function.body, function.parameters)
        return functions, len(cells)


def _stored_early(block: Block, table: Expr) -> Block:
    """Values go into the table as they are made. LLVM is slow to hold thousands at once."""
    made = defined_in(block)
    stores: dict[Expr | None, Statement] = {
        s.value: s for s in block if isinstance(s, Store) and s.buffer is table and s.value in made
    }
    moved, body = set(stores.values()), []
    for statement in block:
        if statement not in moved:
            body.append(statement)
        if statement.defines in stores:
            body.append(stores[statement.defines])
    return body


def _with_reads(block: Block, table: Expr, cells: dict[Symbol, Expr]) -> Block:
    """And they come out as they are first needed."""
    body: Block = []
    unread = set(cells)
    for statement in block:
        needs = in_order(with_sizes(statement.free) & unread)
        unread.difference_update(needs)
        body += [*(Read(x, table, cells[x]) for x in needs), statement]
    return body


def _framed(entry: Entry, body: Block) -> Function:
    builder, result = Builder(), None
    if entry.target is not None:
        builder.emit(Alloc(entry.target, zeroed=True))
    builder.block += body
    if entry.target is not None:
        result = builder.read(entry.target, 0, FLOAT)
    return Function(entry.name, entry.parameters, builder.block, result, polls=True, stack="starts")
