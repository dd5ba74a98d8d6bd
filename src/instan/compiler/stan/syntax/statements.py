"""Parsing statements."""

from instan.compiler.library.types import INT, UNKNOWN
from instan.compiler.stan import limits, tree
from instan.compiler.stan.diagnostics import brief, quoted
from instan.compiler.stan.syntax.cursor import Abandon, depth_change
from instan.compiler.stan.syntax.declarations import DeclarationParser
from instan.compiler.stan.syntax.expressions import INFIX
from instan.compiler.stan.syntax.lexer import Token
from instan.compiler.stan.syntax.words import RESERVED

_ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=", ".*=", "./=")
_FOR = "The form is `for (n in 1:N)` or `for (x in values)`."


class StatementParser(DeclarationParser):
    surplus = 0  # how many more `{` than `}` the program has
    # The first brace whose partner is indented otherwise: the likely culprit if there is a surplus.
    suspect: Token | None = None

    def statements(self, opener: Token, role: str = "local") -> list[tree.Statement]:
        """All that follows a `{`, and its `}`."""
        found: list[tree.Statement] = []
        while not self.at_end(opener):
            found += self.recovering(role)
        return found

    def at_end(self, opener: Token) -> bool:
        """Whether the braces end here. A `}` is taken, and a missing one reported."""
        token = self.token
        if token.word == "}":
            watching = self.surplus and not self.suspect and self.starts_line()
            if watching and (_indent(opener) - _indent(token)) * self.surplus > 0:
                self.suspect = opener if self.surplus > 0 else token
            self.advance()
            return True
        if token.word == "else" and self.surplus > 0 and self.nesting:
            self.surplus -= 1
            self.complain(token, "A `}` is missing before this `else`.", "Add it.")
            return True
        if token.kind != "end" and not self.at_block():
            return False
        if self.report.first("unclosed", self.position):
            before = "the program ends" if token.kind == "end" else "the next block"
            message = f"The `{{` of line {(self.suspect or opener).line} is not closed before"
            self.complain(token, f"{message} {before}.", "Add the missing `}`.")
        return True

    def recovering(self, role: str) -> list[tree.Statement]:
        """One statement, or the variables of one declaration."""
        start, first, nesting = self.position, self.token, self.nesting
        try:
            return self.declarations(role) if self.at_declaration() else [self._statement()]
        except Abandon:
            self.nesting = nesting
            self.skip_statement(start)
            if self.token.kind == "end":  # what is missing there may be all that is wrong
                self.report.first("unclosed", self.position)
            return [tree.Broken(span=first)]

    def body(self) -> tree.Statement:
        """The statement that a loop, an `if` or a function governs."""
        first = self.token
        if first.word == "}" or first.kind == "end" or self.at_block():
            if self.report.first("unclosed", self.position) and self.previous.word in (")", "else"):
                self.complain(self.gap(), "A statement or `{ ... }` must follow here.")
            return tree.Broken(span=first)
        self.descend()
        found = self.recovering("local")
        self.nesting -= 1
        return tree.Block(found, span=first) if isinstance(found[0], tree.Declaration) else found[0]

    def _statement(self) -> tree.Statement:
        first = self.token
        word, following = first.word, self.peek().word
        if word == "{" and not self._at_array():
            return self._block(self.advance())
        if word == ";":
            return tree.Block([], span=self.advance())
        if word == "if":
            return self._if()
        if word == "for":
            return self._for()
        if word == "while":
            self.advance()
            test = self._test(word)
            return tree.While(test, self.body(), span=self.since(first))
        if word == "profile" and following == "(" and word not in self.keyword_names:
            return self._profile()
        if word in ("elif", "elseif") and following == "(" and self.previous.word == "}":
            self.complain(first, f"Stan has no `{word}`.", "Write `else if`.")
            return self._if()
        if word == "else":
            fix = "An `if` governs one statement: put several in `{ }`, with no `;` after the `}`."
            self.complain(self.advance(), "This `else` follows no `if`.", fix)
            return self.body()
        statement = self._up_to_semicolon()
        self.end_statement()
        return statement

    def _up_to_semicolon(self) -> tree.Statement:
        first = self.token
        word, is_call = first.word, self.peek().word == "("
        if word in ("break", "continue"):
            return tree.Jump(word, span=self.advance())
        if word == "return":
            self.advance()
            value = None if self.token.word in (";", "}") else self.expression()
            return tree.Return(value, span=self.since(first))
        if word in ("print", "reject") or (word == "fatal_error" and is_call):
            return self._message()
        is_jacobian = word == "jacobian" and word not in self.keyword_names
        if is_jacobian or (word == "target" and not is_call):
            self.advance()
            self.expect("+=", f"after `{word}`", f"Only `{word} += ...` can change it.")
            return tree.Increment(word, self.expression(), span=self.since(first))
        return self._simple()

    def _at_array(self) -> bool:
        """Whether this `{` starts an array, as in `{a, b} ~ normal(0, 1)`."""
        depth = 0
        for ahead in range(200):
            word = self.peek(ahead).word
            depth += depth_change(word, "{")
            if word in (";", "") or not depth:
                return word == "}" and self.peek(ahead + 1).word in ("~", "[")
        return False

    def _block(self, opener: Token) -> tree.Block:
        self.descend()
        block = tree.Block(self.statements(opener), span=self.since(opener))
        self.nesting -= 1
        return block

    def _test(self, keyword: str) -> tree.Expression:
        start, nesting = self.position, self.nesting
        try:
            opener = self.expect("(", f"after `{keyword}`", "The condition stands in parentheses.")
            test = self.expression()
            self.close(opener)
            return test
        except Abandon:
            self.nesting = nesting
            self.skip_header(start)
            return tree.Broken(span=self.tokens[start])

    def _if(self) -> tree.If:
        branches: list[tree.If] = []
        while True:  # a loop, so that a long `else if` chain is not nesting
            first = self.advance()
            test = self._test("if")
            branches.append(tree.If(test, self.body(), None, span=self.since(first)))
            if len(branches) > 1:
                branches[-2].otherwise = branches[-1]
            if not self.accept("else"):
                return branches[0]
            if self.token.word != "if" or len(branches) > limits.DEPTH:
                branches[-1].otherwise = self.body()
                return branches[0]

    def _for(self) -> tree.Statement:
        first = self.advance()
        start, nesting = self.position, self.nesting
        try:
            opener = self.expect("(", "after `for`", _FOR)
            if self.token.word == "int" and self.peek().word != "in":
                self.fail(self.token, "A loop's variable needs no type.", _FOR)
            name = self.new_name("loop variable")
            self.expect("in", "after the loop variable", _FOR)
            lower = self.expression()
            upper = self.expression() if self.accept(":") else None
            self.close(opener)
        except Abandon:
            self.nesting = nesting
            self.skip_header(start)
            return tree.While(tree.Broken(span=first), self.body(), span=first)
        variable = tree.Declaration(name.word, INT if upper else UNKNOWN, "loop", span=name)
        if upper:
            return tree.For(variable, lower, upper, self.body(), span=self.since(first))
        return tree.ForEach(variable, lower, self.body(), span=self.since(first))

    def _profile(self) -> tree.Block:
        self.advance()
        opener = self.advance()
        fix = 'The form is `profile("name") { ... }`.'
        if self.token.kind != "string":
            self.expected("a name in quotes", fix)
        self.advance()
        self.close(opener)
        return self._block(self.expect("{", "after the profile's name", fix))

    def _message(self) -> tree.Message:
        first = self.advance()
        opener = self.expect("(", f"after `{first.word}`")
        items = [self.printable()]
        while self.accept(","):
            items.append(self.printable())
        self.close(opener, of_list=True)
        return tree.Message(first.word, items, span=self.since(first))

    def _simple(self) -> tree.Statement:
        """A statement that starts with an expression."""
        first = self.token
        keyword = first.word in RESERVED and first.word not in ("target", *self.keyword_names)
        if keyword or (first.kind == "symbol" and first.word not in ("(", "[", "{", "-", "+", "!")):
            self.fail(first, f"A statement cannot start with {quoted(first)}.")
        after = self.after_brackets(1)
        arrow = self.peek(after).word == "<" and self.peek(after + 1).word == "-"
        left = self.expression(INFIX["+"][0]) if arrow else self.expression()
        operator = self.token.word
        if operator == "~":
            return self._sample(first, left)
        if operator in _ASSIGNMENTS:
            self.advance()
        elif self.old_arrow():
            operator = "="
        else:
            return self._lone(left)
        value = self.expression()
        span = self.since(first)
        match left, operator, value:
            case tree.Variable("lp__"), "=", _:
                self.report.old(left.span, "Assignment to `lp__`", "target += ...")
                return tree.Increment("target", _without_lp(value), span=span)
            case _, _, _ if operator != "=":
                value = tree.Call(INFIX[operator[:-1]][1], [left, value], operator[:-1], span=span)
        return tree.Assign(left, value, operator[:-1], span=span)

    def _lone(self, value: tree.Expression) -> tree.Statement:
        match value:
            case tree.Call("increment_log_prob", [term]):
                today = f"target += {brief(term.span)}"
                self.report.old(value.span, "`increment_log_prob`", today)
                return tree.Increment("target", term, span=value.span)
            case tree.Call(operator=""):
                return tree.Perform(value, span=value.span)
            case tree.Call(operator="==") if self.token.word == ";":
                self.fail(value.span, "`==` compares, and changes nothing.", "Assign with `=`.")
        if self.token.word == ";":
            fix = "Assign it to a variable with `=`, or give it a distribution with `~`."
            self.fail(value.span, f"{quoted(value.span)} alone does nothing.", fix)
        self.expected(f"`=` or `~` after {quoted(value.span)}")

    def _sample(self, first: Token, variate: tree.Expression) -> tree.Sample:
        self.advance()
        fix = "The form is `y ~ normal(mu, sigma);`."
        if self.token.kind != "name":
            self.expected("a distribution after `~`", fix)
        name = self.advance()
        arguments = self.expressions(self.expect("(", f"after `{name.word}`", fix), ")")
        density = tree.Call(name.word, [variate, *arguments], span=self.since(name))
        truncation = self._truncation() if self.token.word == "T" and self._truncates() else None
        return tree.Sample(density, truncation, span=self.since(first))

    def _truncates(self) -> bool:
        """Whether this `T` belongs to the statement, rather than starting the next."""
        return not self.starts_line() or self.peek(self.after_brackets(1)).word == ";"

    def _truncation(self) -> tree.Truncation | None:
        first = self.advance()
        fix = "The form is `T[lower, upper]`, where either bound may be left out."
        self.expect("[", "after `T`", fix)
        lower = None if self.token.word == "," else self.expression()
        self.expect(",", "between the bounds", fix)
        upper = None if self.token.word == "]" else self.expression()
        self.expect("]", "after the bounds", fix)
        return tree.Truncation(lower, upper, span=self.since(first)) if lower or upper else None


def _indent(token: Token) -> int:
    text = token.source.text
    start = text.rfind("\n", max(0, token.start - 200), token.start) + 1
    line = text[start : start + 80]
    return len(line) - len(line.lstrip(" \t"))


def _without_lp(value: tree.Expression) -> tree.Expression:
    """`a - b` for `lp__ + a - b`."""
    total = value
    while isinstance(total, tree.Call) and total.operator in ("+", "-"):
        left = total.arguments[0]
        if isinstance(left, tree.Variable) and left.name == "lp__":
            total.arguments[0] = tree.Literal(0, span=left.span)
            total.arguments[0].type = INT
            return value
        total = left
    return tree.Call("subtract", [value, tree.Target(span=value.span)], "-", span=value.span)
