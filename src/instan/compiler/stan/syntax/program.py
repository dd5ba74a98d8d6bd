"""Parsing blocks and the definitions of functions."""

from instan.compiler.library.types import VOID
from instan.compiler.stan import tree
from instan.compiler.stan.diagnostics import closest, listed, quoted
from instan.compiler.stan.syntax.cursor import Abandon
from instan.compiler.stan.syntax.statements import StatementParser

_ORDER = f"The blocks are, in order: {listed(tree.BLOCKS)}."


class Parser(StatementParser):
    def program(self, functions_only: bool = False) -> tree.Program:
        program = tree.Program([], {name: [] for name in tree.BLOCKS[1:]}, span=self.token)
        words = [token.word for token in self.tokens]
        self.surplus = words.count("{") - words.count("}")
        if self.surplus:  # with unmatched braces, no scope can be trusted
            self.report.muted |= {"redeclared", "scope", "no-return", "unset", "repeated-density"}
        while functions_only and self.token.kind != "end":
            self._contents(program, "functions")
        seen: list[str] = []
        while self.token.kind != "end":
            first = self.token
            name = self._heading()
            if name is None:
                self._outside(seen[-1] if seen else None)
                continue
            later = [b for b in seen if tree.BLOCKS.index(b) > tree.BLOCKS.index(name)]
            if name in seen:
                fix = "Move its contents into the first."
                self.complain(self.since(first), f"This is a second `{name}` block.", fix)
            elif later:
                message = f"The `{name}` block must come before `{later[0]}`."
                self.complain(self.since(first), message, _ORDER)
            seen.append(name)
            self.suspect = None
            opener = self.previous
            if not self.accept("{"):
                self.complain(self.gap(), f"A `{{` must follow `{name}`.", "Add it.")
                self.report.first("unclosed", len(self.tokens) - 1)
            while not self.at_end(opener):
                self._contents(program, name)
        return program

    def _heading(self) -> str | None:
        """Take a block's name, even a misspelt one."""
        first, second = self.token, self.peek()
        length = 2 if second.kind == "name" and self.peek(2).word == "{" else 1
        if f"{first.word} {second.word}" in tree.BLOCKS:
            length = 2
        written = f"{first.word} {second.word}" if length == 2 else first.word
        name = written if written in tree.BLOCKS else None
        if not name and first.kind == "name" and self.peek(length).word == "{":
            name = closest(written, tree.BLOCKS)
            if name:
                span = first.to(self.peek(length - 1))
                self.complain(span, f"There is no block `{written}`.", f"Did you mean `{name}`?")
        if name:
            self.rewind(self.position + length)
        return name

    def _outside(self, last: str | None) -> None:
        """Report what stands between blocks, and go on to the next one."""
        first, start = self.token, self.position
        fix = _ORDER
        if last and self.previous.word == "}" and self.peek().word != "{":
            fix = f"The `}}` on line {self.previous.line} ended `{last}`: is it one too many?"
        if first.word in ("}", ";"):
            fix = "Remove it." if first.word == ";" else "Remove it, or add the `{` that it closes."
        if self.suspect and self.surplus < 0:
            fix = f"The `}}` on line {self.suspect.line} seems to have no `{{`."
        elif first.kind == "int" and not last:
            fix = "If the lines are numbered, as in a listing, remove the numbers."
        elif {token.word for token in self.tokens} & {"{", "~"} == {"~"}:
            fix += " Formulas, which have no blocks, go to `ulam` or `quap`."
        if first.kind != "stray":
            self.complain(first, f"{quoted(first)} stands outside every block.", fix)
        if first.kind == "int" and not last:
            self.rewind(len(self.tokens) - 1)
        self.advance()
        while self.token.kind != "end" and not self.at_block():
            self.advance()
        self.excuse(start)

    def _contents(self, program: tree.Program, block: str) -> None:
        """Add the next function, declaration or statement to its block."""
        if block == "functions":
            program.functions += self._function()
            return
        first = self.token
        found = self.recovering("local" if block == "model" else "top")
        if block not in ("data", "parameters"):
            program.blocks[block] += found
            return
        derived = f"transformed {block}"
        for statement in found:
            if isinstance(statement, tree.Declaration):
                program.blocks[block].append(statement)
                if statement.value:
                    message = f"A variable in `{block}` cannot be given a value there."
                    self.complain(statement.span, message, f"Declare it in `{derived}`.")
                    self.report.excused.add(statement.name)
                    statement.value = None
            elif not isinstance(statement, tree.Broken) and first.word != ";":
                home = "model" if isinstance(statement, tree.Sample | tree.Increment) else derived
                message = f"The `{block}` block holds only declarations."
                self.complain(first, message, f"Move this statement to `{home}`.")
                names = (n.name for n in tree.walk(statement) if isinstance(n, tree.Variable))
                self.report.excused.update(names)

    def _function(self) -> list[tree.Definition]:
        start, nesting = self.position, self.nesting
        try:
            result = VOID if self.accept("void") else self.unsized()
            name = self.new_name("function")
            fix = "This block holds only functions, such as `real f(real x) { return x; }`."
            opener = self.expect("(", "after the function's name", fix)
            arguments = [] if self.token.word == ")" else [self._argument()]
            while self.accept(","):
                arguments.append(self._argument())
            self.close(opener, of_list=True)
        except Abandon:
            self.nesting = nesting
            self._skip_function(start)
            return []
        if self.token.word not in ("{", ";"):
            self.complain(self.gap(), "A function's body must stand in `{ }`.", "Add the `{`.")
            body: tree.Statement | None = tree.Block(self.statements(opener), span=opener)
        else:
            body = None if self.accept(";") else self.body()
        return [tree.Definition(name.word, result, arguments, body, span=name)]

    def _argument(self) -> tree.Declaration:
        data_only = self.accept("data")
        type = self.unsized()
        name = self.new_name("argument")
        if self.token.word == "[":
            self.expected("`,` or `)`", f"Write `{type.array()} {name.word}`, with no size.")
        return tree.Declaration(name.word, type, "argument", data_only=data_only, span=name)

    def _skip_function(self, start: int) -> None:
        if self.position == start:
            self.advance()
        while self.token.word not in ("{", "}", ";", "") and not self.at_block():
            self.advance()
        if self.token.word in ("{", ";"):
            self.body()
        elif self.token.kind == "end":
            self.report.first("unclosed", self.position)
        self.excuse(start)
