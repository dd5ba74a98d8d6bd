"""Stan functions that draw from a family between two bounds, however little lies there."""

from instan.compiler.library import catalogue, signatures

SUFFIX = "_within_rng"
OPEN_COUNT = 10**9  # stands for infinity among whole numbers

# Rejection is quick where it works. Otherwise bisection inverts the log cdf, or in the right tail
# the log ccdf, once steps that double have closed an open end. The draw lies in (a, b].
_CODE = """\
{type} {family}_within_rng({type} low, {type} high{declared}) {{
  for (attempt in 1:20) {{
    {type} y = {family}_rng({passed});
    if (y >= low && y <= high) return y;
  }}
  {type} a = (low > {least} ? low : {least}){before};
  {type} b = high < {most} ? high : {most};
  real first = negative_infinity();
  if (low > {least}) first = {family}_lcdf(a | {passed});
  int right = first > log(0.5);
  if (right) first = {family}_lccdf(a | {passed});
  real last = right ? negative_infinity() : 0;
  if (b < {most}) last = right ? {family}_lccdf(b | {passed}) : {family}_lcdf(b | {passed});
  if (!(right ? first > last : first < last)) {fail};
  real u = uniform_rng(0, 1);
  real goal = log_sum_exp(log(u) + first, log1m(u) + last);
  {type} stride = 1;
  for (attempt in 1:2200) {{
    int closed = a > -{open} && b < {open};
    {type} x = closed ? a + (b - a) {over} 2 : b < {open} ? b - stride : a + stride;
    if (a >= b || (closed && (x <= a || x >= b))) break;
    if (!closed) stride *= 2;
    if (right ? {family}_lccdf(x | {passed}) > goal : {family}_lcdf(x | {passed}) < goal) a = x;
    else b = x;
  }}
  return b;
}}"""


def definition(name: str) -> str:
    """The code of a function such as normal_within_rng, or "" if there can be none."""
    family = catalogue().distributions.get(name.removesuffix(SUFFIX)) if SUFFIX in name else None
    if not family or any(domain.rank for domain in family.arguments.values()):
        return ""
    if not all(signatures.overloads(f"{family.name}_{x}") for x in ("rng", "lcdf", "lccdf")):
        return ""
    support, *others = family.arguments.values()
    discrete = support.type == "int"
    endless = str(OPEN_COUNT) if discrete else "positive_infinity()"
    least, most = (f"{end:g}".replace("inf", endless) for end in (support.lower, support.upper))
    return _CODE.format(
        family=family.name,
        type=support.type,
        declared="".join(f", {domain.type} p{k}" for k, domain in enumerate(others, 1)),
        passed=", ".join(f"p{k + 1}" for k in range(len(others))),
        least=least,
        most=most,
        open=endless,
        before=" - 1" * discrete,
        over="%/%" if discrete else "/",
        fail='reject("The bounds leave nothing to draw")' if discrete else "return not_a_number()",
    )
