"""The likely fix for a value of the wrong type, or for a name that does not exist."""

from collections.abc import Iterable, Sequence

from instan.compiler.library import signatures
from instan.compiler.library.declare import Distribution
from instan.compiler.library.signatures import Overload
from instan.compiler.library.types import INT, MATRIX, REAL, ROW_VECTOR, VECTOR, Type
from instan.compiler.stan import tree
from instan.compiler.stan.diagnostics import brief, closest, counted, listed, quoted

# What R, BUGS, NumPy and textbooks call Stan's distributions and functions.
FAMILIES = {
    **dict.fromkeys(("t", "student", "studentt"), "student_t"),
    **dict.fromkeys(("n", "norm", "gaussian", "gauss"), "normal"),
    **dict.fromkeys(("mvn", "mvnorm", "mnorm", "mvnormal", "multivariate_normal"), "multi_normal"),
    **dict.fromkeys(("nbinom", "negbin", "negative_binomial"), "neg_binomial_2"),
    **dict.fromkeys(("bin", "binom"), "binomial"),
    **dict.fromkeys(("u", "unif"), "uniform"),
    **{"exp": "exponential", "pois": "poisson", "bern": "bernoulli", "lnorm": "lognormal"},
    **{"cat": "categorical", "laplace": "double_exponential", "chisq": "chi_square"},
    **{"lkj": "lkj_corr", "logis": "logistic", "inverse_gamma": "inv_gamma"},
}
FUNCTIONS = {
    **dict.fromkeys(("sigmoid", "expit", "logistic", "plogis", "ilogit"), "inv_logit"),
    **{"ln": "log", "length": "size", "len": "size", "nrow": "rows", "ncol": "cols"},
    **{"cumsum": "cumulative_sum", "chol": "cholesky_decompose", "t": "transpose"},
    **{"pnorm": "Phi", "qnorm": "inv_Phi", "std": "sd", "det": "determinant", "rep": "rep_vector"},
    **{"dot": "dot_product", "solve": "mdivide_left", "sort": "sort_asc", "gamma": "tgamma"},
}
_CONVERTERS = {VECTOR: "to_vector", ROW_VECTOR: "to_row_vector", REAL.array(): "to_array_1d"}


def described(type: Type) -> str:
    return f"{'an' if str(type)[0] in 'ai' else 'a'} {type}"


def many_draws(value: tree.Expression, wanted: Type) -> tree.Expression | None:
    """The container that made an rng return an array, where a single number is wanted."""
    if isinstance(value, tree.Call) and value.method == "rng" and value.type.dims and wanted.scalar:
        return next((a for a in value.arguments if not a.type.scalar), None)
    return None


def conversion(value: tree.Expression, wanted: Type) -> str:
    given, text = value.type, brief(value.span)
    if container := many_draws(value, wanted):
        return (
            f"{quoted(container.span)} holds many values, so this gives a draw for each. "
            "For one draw pass single numbers; for all of them declare an array."
        )
    if given.base == "function":
        return f"To call it, write `{text}(...)`."
    if not given.discrete and wanted == INT.array(given.rank):
        if isinstance(value, tree.Variable):
            return f"Declare `{text}` as {described(wanted)}, if it holds whole numbers."
        return "Stan never turns a real into an int by itself; `to_int` does, for data."
    if {given, wanted} == {VECTOR, ROW_VECTOR}:
        return "Transpose it with `'`."
    if wanted in _CONVERTERS and (given.rank == 1 or given == MATRIX) and not given.parts:
        return f"Convert it with `{_CONVERTERS[wanted]}({text})`."
    if wanted == MATRIX and given.rank and given.rank <= 2 and given.base != "tuple":
        return f"Convert it with `to_matrix({text})`."
    if given.scalar and wanted.rank:
        filler = "rep_array" if wanted.dims else f"rep_{wanted.base}"
        return f"To fill every element with it use `{filler}`; to set one, add an index."
    if given.rank > wanted.rank:
        return "Pick an element with an index, or reduce it with a function such as `sum`."
    return ""


def operation(call: tree.Call) -> tuple[str, str]:
    """The cause and the fix, for an operator that does not take its operands."""
    operator, types = call.operator, [argument.type for argument in call.arguments]
    sides = [f"{described(a.type)} ({quoted(a.span)})" for a in call.arguments]
    fix = ""
    if operator in ("%", "%/%"):
        fix = "It takes ints. For reals use " + ("`fmod`." if operator == "%" else "`/`.")
    elif call.name.startswith("logical"):
        fix = "It takes single numbers: use a loop to test each element."
    elif any(type.dims for type in types):
        array = next(a for a in call.arguments if a.type.dims)
        fix = f"Arrays have no arithmetic: index {quoted(array.span)} in a loop"
        fix += ", declare it as a vector, or use `to_vector`." if array.type.rank == 1 else "."
    elif operator in ("*", "/") and types[0] == types[1]:
        fix = f"To work element by element write `.{operator}`"
        fix += "; for the inner product, `dot_product`." if operator == "*" else "."
    elif set(types) == {VECTOR, ROW_VECTOR} or (operator == "*" and MATRIX in types):
        fix = "A `vector` is a column and a `row_vector` a row: transpose one with `'`."
    elif operator in (".*", "./", "/") and any(type.scalar for type in types):
        fix = f"With a single number write `{operator[1:] or './'}`."
    return f"`{operator}` cannot be applied to {listed(sides)}.", fix


def arguments(
    call: tree.Call, given: signatures.Given, overloads: Sequence[Overload], hidden: int
) -> tuple[tree.Node, str, str]:
    """The place, cause and fix, for a call that fits no overload.

    `hidden` is 1 after a `~`, where the variate is not written among the arguments.
    """
    name = call.name.rpartition("_")[0] if hidden else call.name
    forms = _forms(name, overloads, hidden)
    sized = [o for o in overloads if _takes_count(o.signature, len(given))]
    if not sized:
        counts = sorted({len(o.signature.parameters) - hidden for o in overloads})
        takes = listed([*map(str, counts[:-1]), counted(counts[-1], "argument")], "or")
        least = "at least " if any(o.signature.variadic for o in overloads) else ""
        return call, f"`{name}` takes {least}{takes}, not {len(given) - hidden}.", forms
    if name in ("min", "max") and len(given) == 2:
        return call, f"`{name}` of two arguments is for ints.", f"For reals use `f{name}`."
    misfits = min((signatures.misfits(o, given) for o in sized), key=len)
    if not misfits or (len(misfits) > 1 and len(sized) > 1):  # no one argument is to blame
        passed = ", ".join(str(argument.type) for argument in call.arguments)
        return call, f"`{name}` cannot take ({passed}).", forms
    position, parameter = misfits[0]
    if position >= len(given):
        return call, f"`{name}` needs a further {parameter} to hand on to its function.", forms
    value = call.arguments[position]
    if parameter is None:
        return value, f"The function given to `{name}` has no argument left for this.", forms
    if parameter.function:
        message = f"`{name}` needs a {parameter}, but {quoted(value.span)} is "
        is_function = value.type.base == "function"
        actual = f"a function{given[position]}" if is_function else described(value.type)
        return value, message + actual + ".", forms
    what = f"Argument {position + 1 - hidden}" if position >= hidden else "The variate"
    family = overloads[0].callee
    if isinstance(family, Distribution) and position >= hidden:
        role = list(family.arguments)[position + call.name.endswith("_rng")]
        what += f" ({role.rstrip('_')})"
    wanted = parameter.options
    if len(sized) > 1:
        return value, f"{what} of `{name}` cannot be {described(value.type)}.", forms
    message = f"{what} of `{name}` must be {listed(map(described, wanted), 'or')}, but "
    message += f"{quoted(value.span)} is {described(value.type)}."
    nearest = min(wanted, key=lambda type: abs(type.rank - value.type.rank))
    return value, message, conversion(value, VECTOR if VECTOR in wanted else nearest) or forms


def _takes_count(signature: signatures.Signature, count: int) -> bool:
    fixed = len(signature.parameters)
    return count == fixed or (signature.variadic and count > fixed)


def _forms(name: str, overloads: Sequence[Overload], hidden: int) -> str:
    callee, method = overloads[0].callee, overloads[0].method
    if isinstance(callee, Distribution):
        variate, *rest = (argument.rstrip("_") for argument in callee.arguments)
        inside = ", ".join(rest)
        if hidden:
            return f"The form is `{variate} ~ {name}({inside})`."
        return f"The form is `{name}({inside if method == 'rng' else f'{variate} | {inside}'})`."
    forms = list(dict.fromkeys(f"  {name}{overload.signature}" for overload in overloads))
    more = [f"  and {len(forms) - 6} more"] if len(forms) > 6 else []
    return "\n".join(["It takes:", *forms[:6], *more])


def family(name: str, known: Iterable[str]) -> str:
    """The fix for an unknown distribution."""
    plain = name.lower().replace("half", "").lstrip("_")
    known = list(known)
    for word in (plain, plain.removeprefix("d")):
        if near := FAMILIES.get(word, word if word in known else None):
            break
    else:
        near = closest(plain, known)
    if not near:
        return f"To define it, write a function `{name}_lpdf` in the functions block."
    fix = f"Did you mean `{near}`?"
    if "half" in name.lower():
        fix += " It is halved by declaring the variable with `<lower=0>`."
    elif name == "dnorm":
        fix += " Its second argument is the standard deviation."
    return fix


def function(name: str, own: Iterable[str]) -> str:
    """The fix for an unknown function."""
    if name == "c":
        return "Write `[1, 2]'` for a vector, and `{1, 2}` for an array."
    if name == "ifelse":
        return "Write `test ? a : b`."
    known = [*own, *signatures.names()]
    stem, _, suffix = name.rpartition("_")
    suffix = {"pdf": "lpdf", "pmf": "lpmf"}.get(suffix, suffix)
    near = FUNCTIONS.get(name)
    guesses = [f"{FAMILIES.get(stem, stem)}_{suffix}"]
    if name[0] in "dr":  # as in R's dnorm and rnorm
        stem = FAMILIES.get(name[1:], name[1:])
        guesses += [f"{stem}_rng"] if name[0] == "r" else [f"{stem}_lpdf", f"{stem}_lpmf"]
    near = near or next((guess for guess in guesses if guess in known), None)
    near = near or closest(name, known)
    return f"Did you mean `{near}`?" if near else "Define it in the functions block."
