"""From the text of a call to what it asks for: responses, their formulas and their families."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from instan.compiler.stan.diagnostics import listed
from instan.formulas.brm.families import FAMILIES, LACKING, PARAMETERS, Family
from instan.formulas.brm.syntax import (
    Arguments,
    as_call,
    choice,
    plain_name,
    read,
    source_of,
    split,
    truth,
    unsupported,
    word,
)
from instan.formulas.brm.terms import expand
from instan.formulas.tree import Node, suggestion

_FORMULAS = ("bf", "brmsformula")
_SEVERAL = ("mvbf", "mvbrmsformula")
_OPTIONS = ("nl", "center", "cmc")
_HARMLESS = ("sparse", "loop", "unused")  # they change how brms computes, and not the model
_MOST_COMPONENTS = 50
_OTHER_CALLS = {
    "brm_multiple": "Call `brm` on each data set, or impute with `mi`.",
    "update": "Use fit.update.",
}
_NULL = ("name", "NULL")


class Component(NamedTuple):
    """A family with the link of each parameter."""

    name: str
    family: Family
    links: dict[str, str]


class Distribution(NamedTuple):
    """One family, or the components of a mixture."""

    node: Node
    components: list[Component]
    threshold: str = "flexible"
    reference: Node | None = None  # the category of a categorical outcome that has no formula
    is_ordered: bool | None = None  # whether a mixture's intercepts are


class Part(NamedTuple):
    """The right side of one parameter's formula."""

    right: Node
    nl: bool = False
    center: bool = True
    cmc: bool = True

    @property
    def is_centred(self) -> bool:
        """Whether its intercept is that of the centred predictors."""
        return self.center and not self.nl and expand(self.right).intercept


@dataclass
class Response:
    """`parts` has the formula of "mu" and of others, and `fixed` the values given to some."""

    formula: Node
    outcome: Node
    additions: dict[str, Node]
    parts: dict[str, Part]
    places: dict[str, Node] = field(default_factory=dict)  # where each other name is written
    fixed: dict[str, Node] = field(default_factory=dict)
    family: Distribution | None = None

    @property
    def distribution(self) -> Distribution:
        return self.family or read_family(read("gaussian"))


@dataclass
class Call:
    responses: list[Response] = field(default_factory=list)
    rescor: Node | None = None
    mecor: bool = True
    arguments: dict[str, Node] = field(default_factory=dict)  # of a whole `brm(...)`


def arguments_of(node: Node) -> dict[str, Node]:
    """Those of `brm`, if that is what the text calls. Else it is the formula."""
    if not node.calls("brm"):
        return {"formula": node}
    given = {x.value: x.args[0] for x in node.args if x.kind == "named"}
    names = (x for x in ("formula", "data", "family", "prior") if x not in given)
    given |= zip(names, (x for x in node.args if x.kind != "named"), strict=False)
    if "formula" not in given:
        raise node.fault("`brm` needs a formula.")
    return {k: x for k, x in given.items() if k == "formula" or (x.kind, x.value) != _NULL}


def read_call(text: str, family: str | None) -> Call:
    call = Call(arguments=arguments_of(read(text)))
    node = call.arguments.pop("formula")
    if node.calls("as.formula", "formula") and len(node.args) == 1:
        node = node.args[0]
    node = read(node.value) if node.kind == "text" else node
    for each in (x for x in node.walk() if x.kind == "member"):
        raise each.fault(f"Write the column's name alone: `{each.value}`.")
    _add(call, node, [])
    if not call.responses:
        raise node.fault("A model needs a formula with a response, such as `y ~ x`.")
    given = call.arguments.pop("family", None)
    if family is not None:
        given = read(family)
        given = replace(given, kind="text") if given.kind == "name" else given
    if given:
        families = given.args if given.calls("list") else [given] * len(call.responses)
        if len(families) != len(call.responses):
            raise given.fault(
                f"Give one family for each response, of which there are {len(call.responses)}."
            )
        for response, each in zip(call.responses, families, strict=True):
            response.family = response.family or read_family(each)
    return call


def _add(call: Call, node: Node, earlier: list[Response]) -> list[Response]:
    """Take in an operand of `+`, which may extend the responses to its left. Returns them all."""
    if node.calls("+") and len(node.args) == 2:
        return earlier + _add(call, node.args[1], _add(call, node.args[0], []))
    if node.calls("~", *_FORMULAS):
        call.responses += (found := _formula(node if node.calls(*_FORMULAS) else node.into("bf")))
        return earlier + found
    if node.calls(*_SEVERAL):
        given = Arguments(node, "...! rescor")
        call.rescor = given.get("rescor", call.rescor)
        return earlier + [x for each in given.rest for x in _add(call, each, [])]
    if node.calls("set_rescor"):
        call.rescor = Arguments(node, "rescor").get("rescor") or node.make("name", "TRUE")
    elif node.calls("set_mecor"):
        call.mecor = Arguments(node, "mecor").flag("mecor", True)
    elif node.calls(*_OTHER_CALLS):
        raise unsupported(node, f"`{node.value}` as text", _OTHER_CALLS[node.value])
    elif not earlier:
        raise node.fault(
            f"A formula such as `y ~ x` or `bf(y ~ x)` belongs here, not {node.quoted}."
        )
    else:
        for response in _meant(node, earlier):
            _extend(response, node)
    return earlier


def _meant(node: Node, responses: list[Response]) -> list[Response]:
    """Those that an addition is for. As in brms, that is all of them, unless it names one."""
    for each in node.args:
        if each.kind == "named" and each.value == "resp":
            names = [plain_name(source_of(x.outcome)) for x in responses]
            return [responses[names.index(choice(each.args[0], names, "a response"))]]
    if (
        len({x.formula for x in responses}) > 1
        and any(x.family for x in responses)
        and not node.calls("lf", "nlf", "set_nl", "acformula")
    ):
        message = "This family replaces those of all the responses before it. To give it to one"
        node.warn(f"{message}, write `bf(..., family = )`.")
    return responses


def _formula(node: Node) -> list[Response]:
    main = next((x.args[0] for x in node.args if x.kind == "named" and x.value == "formula"), None)
    main = main or next((x for x in node.args if x.kind != "named"), node)
    if main.calls(*_FORMULAS) and main is not node:
        responses = _formula(main)
    elif not main.calls("~") or len(main.args) != 2:
        raise main.fault("A formula with a response belongs here, such as `y ~ x`.")
    else:
        left, right = main.args[0], _right_of(main)
        outcome, *added = left.args if left.calls("|") else [left]
        outcomes = Arguments(outcome, "...!").rest if outcome.calls("mvbind") else [outcome]
        additions = _additions(added[0]) if added else {}
        responses = [Response(main, each, additions, {"mu": Part(right)}) for each in outcomes]
    for response in responses:
        for each in node.args:
            if each is not main and each.args[:1] != (main,):
                _argument(response, each)
    return responses


def _right_of(formula: Node) -> Node:
    """Without brackets, a bar would make every term of `y ~ x + 1 | g` vary."""
    left, right = formula.args
    if right.calls("|", "||") and "(" not in right.span.source[left.span.end : right.span.start]:
        raise right.fault("A varying term needs brackets, as in `y ~ x + (1 | g)`.")
    return right


def _additions(node: Node) -> dict[str, Node]:
    found = {}
    for each in (x for part in split(node, "|") for x in split(part)):
        if each.kind != "call":
            raise each.fault(f"Say what {each.quoted} is, as in `y | trials({each.span.text})`.")
        if (name := each.value.removeprefix("resp_")) in found:
            raise each.fault(f"`{name}` is given twice.")
        found[name] = each
    return found


def _argument(response: Response, node: Node) -> None:
    """One of the further arguments of `bf`."""
    name, value = (node.value, node.args[0]) if node.kind == "named" else ("", node)
    if name in _OPTIONS:
        response.parts["mu"] = response.parts["mu"]._replace(**{name: truth(value)})  # type: ignore[arg-type]
    elif name == "family":
        response.family = read_family(value)
    elif name == "autocor":
        _extend(response, value.into("acformula"))
    elif name == "flist":
        for each in value.args:
            _argument(response, each)
    elif name == "decomp":
        if value.value != "none":
            raise unsupported(node, "`decomp`", "Leave it out: the sampler learns correlations.")
    elif value.calls("~"):
        _define(response, value, Part(value))
    elif name and name not in _HARMLESS:
        response.fixed[name], response.places[name] = value, node
    elif not name:
        _extend(response, node)


def _extend(response: Response, node: Node) -> None:
    if node.calls("lf", "nlf"):
        given = Arguments(node, "...! dpar resp center cmc sparse loop")
        options = node.calls("nlf"), given.flag("center", True), given.flag("cmc", True)
        for number, each in enumerate(given.rest):
            _define(response, each, Part(each, options[0] and not number, *options[1:]))
    elif node.calls("set_nl"):
        is_nl = Arguments(node, "nl resp").flag("nl", True)
        response.parts["mu"] = response.parts["mu"]._replace(nl=is_nl)
    elif node.calls("acformula"):
        terms, mean = Arguments(node, "autocor! resp")["autocor"], response.parts["mu"]
        if not terms.calls("~"):
            raise terms.fault("Write autocorrelation as a term, such as `~ ar(time, group)`.")
        response.parts["mu"] = mean._replace(right=mean.right.into("+", terms.args[-1]))
    else:
        response.family = read_family(node)


def _define(response: Response, formula: Node, part: Part) -> None:
    if not formula.calls("~") or len(formula.args) != 2:
        raise formula.fault("A parameter's formula belongs here, such as `sigma ~ x`.")
    for left in split(formula.args[0]):
        if (name := word(left)) in response.places:
            raise left.fault(f"`{name}` has two formulas.")
        response.parts[name], response.places[name] = part._replace(right=_right_of(formula)), left


def read_family(node: Node) -> Distribution:
    if node.calls("mixture"):
        return _mixture(node)
    if node.calls("brmsfamily", "c") and node.args:
        first = node.args[0].args[0] if node.args[0].kind == "named" else node.args[0]
        call = replace(node, value=word(first), args=node.args[1:])
    else:
        call = as_call(node)
    name = "gaussian" if call.value == "normal" else call.value.lower()
    if name in LACKING:
        raise unsupported(node, f"family `{name}`")
    if name not in FAMILIES:
        hint = suggestion(name, FAMILIES) or f" The families are {listed(sorted(FAMILIES))}."
        raise node.fault(f"`{call.value}` is not a family.{hint}")
    family = FAMILIES[name]
    others = " ".join(f"link_{each}" for each in family.parameters)
    given = Arguments(call, f"link {others} threshold refcat")
    links = {"mu": choice(given.get("link"), family.links, f"a link of {name}")}
    if call.value == "Gamma" == node.value and node.kind != "text" and "link" not in given:
        links["mu"] = "inverse"  # as R's own function has it
    for each in family.parameters:
        links[each] = choice(given.get(f"link_{each}"), PARAMETERS[each].links, f"a link of {each}")
    threshold = choice(given.get("threshold"), ("flexible", "equidistant"), "a kind of threshold")
    return Distribution(node, [Component(name, family, links)], threshold, given.get("refcat"))


def _mixture(node: Node) -> Distribution:
    given = Arguments(node, "...! nmix order")
    counts = [1.0] * len(given.rest)
    if nmix := given.get("nmix"):
        counts = [x.constant or 0 for x in (nmix.args if nmix.calls("c") else [nmix] * len(counts))]
    if (
        len(counts) != len(given.rest)
        or min(counts) < 1
        or not 2 <= sum(counts) <= _MOST_COMPONENTS
    ):
        raise node.fault(f"A mixture has from 2 to {_MOST_COMPONENTS} components.")
    components: list[Component] = []
    for each, count in zip(given.rest, counts, strict=True):
        [component, *more] = read_family(each).components
        family = component.family
        if more or family.zeros or "ndt" in family.parameters or family.support.lower == 1:
            raise unsupported(each, f"mixtures of {each.quoted}")
        if components and family.support.whole != components[0].family.support.whole:
            raise each.fault("A mixture's components must all be of counts, or none.")
        components += [component] * int(count)
    order = choice(given.get("order"), ("none", "mu", "FALSE", "TRUE"), "an order")
    is_ordered = order in ("mu", "TRUE") if "order" in given else None
    return Distribution(node, components, is_ordered=is_ordered)
