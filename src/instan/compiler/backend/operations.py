"""The LLVM instruction for each arithmetic operation, on scalars and vectors alike."""

from instan.compiler.backend.text import Text
from instan.compiler.ir.expr import BOOL, FLOAT, INT, Expr

_FLOAT = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_FLOAT |= {"lt": "fcmp olt", "le": "fcmp ole", "eq": "fcmp oeq", "ne": "fcmp une"}
_INTEGER = {op: op for op in ("add", "mul", "shl", "lshr", "and", "or", "xor")} | {"shr": "ashr"}
_INTEGER |= {"lt": "icmp slt", "le": "icmp sle", "eq": "icmp eq", "ne": "icmp ne"}
_INTEGER |= {"below": "icmp ult"}
_INTRINSICS = {"abs": "fabs", "fma": "fmuladd"}
_INTRINSICS |= {op: op for op in ("sqrt", "floor", "rint", "copysign")}


def spread(type: str, width: int) -> str:
    return f"<{width} x {type}>" if width > 1 else type


def suffix(type: str, width: int) -> str:
    """How the name of an intrinsic spells a type."""
    element = {FLOAT: "f64", INT: "i64", "ptr": "p0"}[type]
    return f"v{width}{element}" if width > 1 else element


def splat(type: str, value: str, width: int) -> str:
    return f"splat ({type} {value})" if width > 1 else value


def operate(text: Text, e: Expr, args: list[str], width: int) -> str:
    op, given = e.op, e.args[-1].type
    source, result, test = spread(given, width), spread(e.type, width), spread(BOOL, width)
    binary = _FLOAT if given == FLOAT else _INTEGER
    if op in binary:
        return text.let(f"{binary[op]} {source} {args[0]}, {args[1]}")
    if op == "select":
        return text.let(f"select {test} {args[0]}, {result} {args[1]}, {result} {args[2]}")
    if op == "abs" and given == INT:
        return text.intrinsic(
            f"abs.{suffix(INT, width)}", result, (source, args[0]), (BOOL, "false")
        )
    if op in _INTRINSICS:
        name = f"{_INTRINSICS[op]}.{suffix(FLOAT, width)}"
        return text.intrinsic(name, result, *[(source, arg) for arg in args])
    if op in ("quot", "rem"):
        return _divide(text, op, args, width)
    if op in ("detach", "within"):
        return args[0]
    if op == "neg":
        return text.let(f"fneg {source} {args[0]}")
    if op == "not":
        return text.let(f"xor {source} {args[0]}, {splat(BOOL, 'true', width)}")
    if op == "to_int" and given == FLOAT:
        # Out of range, the conversion is poison until it is frozen.
        return text.let(f"freeze {result} {text.let(f'fptosi {source} {args[0]} to {result}')}")
    conversion = {"to_int": "zext", "to_float": "uitofp" if given == BOOL else "sitofp"}
    assert op in (*conversion, "bits", "from_bits"), op
    return text.let(f"{conversion.get(op, 'bitcast')} {source} {args[0]} to {result}")


def _divide(text: Text, op: str, args: list[str], width: int) -> str:
    """The processor traps on a divisor of 0, and of -1 with the least integer."""
    type, test, (a, b) = spread(INT, width), spread(BOOL, width), args
    one = splat(INT, "1", width)
    traps = text.let(f"icmp ule {type} {text.let(f'add {type} {b}, {one}')}, {one}")
    divisor = text.let(f"select {test} {traps}, {type} {one}, {type} {b}")
    if op == "rem":
        return text.let(f"srem {type} {a}, {divisor}")
    usual, signed = text.let(f"sdiv {type} {a}, {divisor}"), text.let(f"mul {type} {a}, {b}")
    return text.let(f"select {test} {traps}, {type} {signed}, {type} {usual}")
