"""The log density of a random program, by walking its tree in NumPy. It shares no code with the
compiler, and settles the cases in which stanli fails or disagrees."""

import operator

import numpy as np
from scipy import special, stats

from instan.compiler.stan import check, tree

FUNCTIONS = {
    **{name: getattr(np, name) for name in ("add", "subtract", "tanh", "exp", "sin", "cos")},
    **{name: getattr(np, name) for name in ("square", "mean", "sum", "size", "transpose")},
    **{"logical_lt": operator.lt, "logical_gt": operator.gt, "logical_lte": operator.le},
    **{"logical_eq": operator.eq, "minus": operator.neg, "pow": operator.pow},
    **{"divide": operator.truediv, "multiply": np.dot, "elt_multiply": np.multiply},
    **{"inv_logit": special.expit, "softmax": special.softmax, "log_sum_exp": special.logsumexp},
    **{"cumulative_sum": np.cumsum, "reverse": np.flip, "dot_self": lambda x: x @ x},
    "log1p_exp": lambda x: np.logaddexp(0, x),
    "rep_vector": lambda x, n: np.full(n, x),
    "normal": stats.norm.logpdf,
    "student_t": stats.t.logpdf,
    "bernoulli": stats.bernoulli.logpmf,
    "poisson_log": lambda n, x: stats.poisson.logpmf(n, np.exp(x)),
}


class Leave(Exception):
    pass


class Interpreter:
    def __init__(self, code, values):
        program = check(code)
        declared = program.variables("data") + program.variables("parameters")
        self.names, self.target = {node: values[node.name] for node in declared}, 0.0
        for statement in program.blocks["model"]:
            self.run(statement)

    def value(self, node):
        match node:
            case tree.Literal(value):
                return value
            case tree.Variable():
                return self.names[node.declaration]
            case tree.Promote(value):
                return self.value(value) * 1.0
            case tree.Logical(symbol, left, right):
                first = bool(self.value(left))
                return first if first == (symbol == "||") else bool(self.value(right))
            case tree.Conditional(test, then, otherwise):
                return self.value(then if self.value(test) else otherwise)
            case tree.Index(value, indices):
                return self.value(value)[tuple(map(self.index, indices))]
            case tree.Collection(_, items):
                return np.array([self.value(item) for item in items])
        args = [self.value(argument) for argument in node.arguments]
        if not isinstance(node.callee, tree.Definition):
            result = FUNCTIONS[node.callee.name](*args)
            return np.sum(result) if node.method else result
        outer, self.names = self.names, dict(zip(node.callee.arguments, args, strict=True))
        try:
            self.run(node.callee.body)
        except Leave as leave:
            self.names = outer
            return leave.args[1]

    def index(self, node):
        if isinstance(node, tree.Range):
            return slice(
                node.lower and self.value(node.lower) - 1, node.upper and self.value(node.upper)
            )
        return self.value(node) - 1

    def run(self, node):
        match node:
            case tree.Block(statements):
                for statement in statements:
                    self.run(statement)
            case tree.Declaration(value=None):
                self.names[node] = np.full([self.value(n) for n in node.sized.sizes], np.nan)
            case tree.Declaration(value=value):
                self.names[node] = np.copy(self.value(value))[()]
            case tree.Assign(tree.Variable(declaration=variable), value):
                self.names[variable] = np.copy(self.value(value))[()]
            case tree.Assign(tree.Index(array, indices), value):
                self.value(array)[tuple(map(self.index, indices))] = np.copy(self.value(value))
            case tree.Increment(_, value):
                self.target += self.value(value)
            case tree.If(test, then, otherwise):
                self.run(then if self.value(test) else otherwise)
            case tree.For(variable, lower, upper, body):
                self.loop(variable, range(self.value(lower), self.value(upper) + 1), body)
            case tree.ForEach(variable, container, body):
                self.loop(variable, self.value(container), body)
            case tree.While(test, body):
                self.loop(None, iter(lambda: bool(self.value(test)), False), body)
            case tree.Jump(kind):
                raise Leave(kind)
            case tree.Return(value):
                raise Leave("return", self.value(value))
            case _:
                assert node is None, node

    def loop(self, variable, values, body):
        for value in values:
            self.names[variable] = value
            try:
                self.run(body)
            except Leave as leave:
                if leave.args[0] == "break":
                    break
                if leave.args[0] == "return":
                    raise
