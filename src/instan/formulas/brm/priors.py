"""The priors that a user gives, and which of them, or which default, each parameter takes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from math import inf
from typing import NamedTuple

from instan.compiler.stan.diagnostics import listed
from instan.errors import InstanError
from instan.formulas.brm.syntax import Arguments, read, source_of, unsupported, word
from instan.formulas.tree import Node, suggestion

_MAKERS = ("prior", "set_prior", "prior_", "prior_string")
_CLASSES = {"L": "cor", "Lrescor": "rescor", "Lme": "corme", "bs": "b", "bsp": "b", "bcs": "b"}


class Place(NamedTuple):
    """Whose formula something belongs to. All are empty for the mean of the only response."""

    resp: str = ""
    dpar: str = ""
    nlpar: str = ""

    def named(self, first: str, *last: str) -> str:
        """As in b_sigma_x."""
        return "_".join(filter(None, (first, self.dpar, self.resp, self.nlpar, *last)))


class Address(NamedTuple):
    """What `prior()` says of the parameters that it is for. `kind` is its class."""

    kind: str
    place: Place = Place()
    coef: str = ""
    group: str = ""

    def widening(self) -> list[Address]:
        """Those that cover it, the narrowest first."""
        wider = self._replace(coef=""), self._replace(coef="", group="")
        return list(dict.fromkeys((self, *wider)))

    def fields(self) -> dict[str, str]:
        return {"class": self.kind, "coef": self.coef, "group": self.group, **self.place._asdict()}

    def __str__(self) -> str:
        return ", ".join(f"{name} = {value}" for name, value in self.fields().items() if value)


class Slot(NamedTuple):
    """One parameter. A default that `is_own` gives way only to a prior with this very address."""

    address: Address
    default: str = ""
    lower: float = -inf
    upper: float = inf
    is_own: bool = False


class Prior(NamedTuple):
    address: Address
    law: Node | None
    lower: Node | None
    upper: Node | None
    node: Node


class Choice(NamedTuple):
    law: Node | None  # None is flat
    lower: float
    upper: float


def read_priors(node: Node) -> Iterator[Prior]:
    if node.calls("c", "+", "list", "rbind", "empty_prior"):
        for each in node.args:
            yield from read_priors(each)
    elif node.calls(*_MAKERS):
        yield from _prior(node)
    elif node.calls("stanvar"):
        raise unsupported(node, "`stanvar`", "Pass a constant in data2.")
    else:
        raise node.fault(
            f"Write a prior as `prior(normal(0, 1), class = b)`, not as {node.quoted}."
        )


def _prior(node: Node) -> Iterator[Prior]:
    given = Arguments(node, "prior! class coef group resp dpar nlpar lb ub tag")
    # `prior_` takes formulas in place of bare names.
    values = {k: x.args[0] if x.calls("~") else x for k, x in given.items()}
    law: Node | None = values["prior"]
    if law and law.kind == "text":
        law = read(law.value) if law.value.strip() else None
    names = ("class", "coef", "group", "resp", "dpar", "nlpar")
    words = [_words(values[name]) if name in values else [""] for name in names]
    count = max(map(len, words))
    if any(len(each) not in (1, count) for each in words):
        raise node.fault("The vectors in this prior differ in length.")
    for number in range(count):
        kind, coef, group, resp, dpar, nlpar = (each[number % len(each)] for each in words)
        place = Place(resp, "" if dpar == "mu" else dpar, nlpar)
        address = Address(_CLASSES.get(kind, kind or "b"), place, coef, group)
        yield Prior(address, law, _bound(values.get("lb")), _bound(values.get("ub")), node)


def _words(node: Node) -> list[str]:
    if node.calls("c") and node.args:
        return [word(each) for each in node.args]
    return [source_of(node) if node.kind == "call" else word(node)]  # as in coef = x:z


def _bound(node: Node | None) -> Node | None:
    if node and node.kind == "text":
        return read(node.value) if node.value.strip() else None
    return node


def _squeezed(address: Address) -> Address:
    return address._replace(coef="".join(address.coef.split()).replace("'", '"'))


class Priors:
    """`inherited` ones are those of an earlier model, and need not have a use in this one."""

    def __init__(self, given: Iterable[Prior], inherited: Iterable[Prior] = ()) -> None:
        self.given: dict[Address, Prior] = {}
        for prior in given:
            if self.given.setdefault(_squeezed(prior.address), prior) is not prior:
                raise prior.node.fault(f"There are two priors for {prior.address}. Keep one.")
        self.known = {_squeezed(each.address): each for each in inherited} | self.given
        self.slots: dict[Address, Slot] = {}
        self._taken: set[Address] = set()

    def at(self, address: Address) -> Prior | None:
        return self.known.get(_squeezed(address))

    def choose(self, slot: Slot, value_of: Callable[[Node], float]) -> Choice:
        self.slots.setdefault(slot.address, slot)
        found = [prior for x in slot.address.widening() if (prior := self.at(x))]
        laws = [x for x in found if x.law or not (x.lower or x.upper)]
        laws = [x for x in laws if x.address.coef or not slot.is_own]
        self._taken |= {x.address for x in laws[:1] + [x for x in found if x.lower or x.upper]}
        law = laws[0].law if laws else read(slot.default) if slot.default else None
        lower = next((value_of(x.lower) for x in found if x.lower), slot.lower)
        upper = next((value_of(x.upper) for x in found if x.upper), slot.upper)
        if not lower < upper:
            raise found[0].node.fault(f"No value lies between {lower:g} and {upper:g}.")
        return Choice(law, lower, upper)

    def _addresses(self) -> dict[Address, Slot]:
        """Each that a prior may have, with the first parameter that it covers."""
        found: dict[Address, Slot] = {}
        for address, slot in self.slots.items():
            for each in reversed(address.widening()):
                found.setdefault(each, slot)
        return found

    def in_use(self) -> list[Prior]:
        """Refuses a prior that is for no parameter, since a slip there would go unseen."""
        possible = {_squeezed(each): each for each in self._addresses()}
        for address, prior in self.given.items():
            if address not in possible:
                raise _unmatched(prior, list(possible.values()))
            if prior.address not in self._taken:
                message = "This prior is not used: each of its parameters has one for its own coef."
                prior.node.warn(message)
        return [prior for address, prior in self.known.items() if address in possible]

    def table(self) -> list[dict[str, str]]:
        """A row for each address. One that has no prior of its own shows the one that it takes."""
        rows = []
        for address, slot in self._addresses().items():
            found = [prior for x in address.widening() if (prior := self.at(x))]
            if slot.is_own and address == slot.address:
                found = [x for x in found if x.address.coef]
            has_default = (address == slot.address) >= slot.is_own
            laws = [source_of(x.law) if x.law else "" for x in found if x.law or not x.lower]
            bounds = {}
            for name, side in (("lb", "lower"), ("ub", "upper")):
                given = [source_of(bound) for x in found if (bound := getattr(x, side))]
                default = getattr(slot, side)
                bounds[name] = [*given, f"{default:g}" if abs(default) < inf else ""][0]
            is_first = address == address.widening()[-1] or slot.is_own
            source = "user" if self.at(address) else "default" if is_first else "(vectorized)"
            law = [*laws, slot.default * has_default][0] or "(flat)"
            rows.append({"prior": law, **address.fields(), **bounds, "source": source})
        return rows


def written(prior: Prior) -> str:
    """The text that reads as the prior."""
    fields = [f"{name} = {_quoted(x)}" for name, x in prior.address.fields().items() if x]
    bounds = [f"{k} = {source_of(x)}" for k, x in (("lb", prior.lower), ("ub", prior.upper)) if x]
    law = source_of(prior.law) if prior.law else _quoted("")
    return f"prior({', '.join([law, *fields, *bounds])})"


def _quoted(text: str) -> str:
    return f"'{text}'" if '"' in text else f'"{text}"'


def _unmatched(prior: Prior, possible: list[Address]) -> InstanError:
    address = prior.address
    alike = [x for x in possible if x.kind == address.kind]
    here = [x for x in alike if x.place == address.place]
    if address.kind == "Intercept" and Address("b", address.place, "Intercept") in possible:
        hint = " This intercept is not centred, so it has class = b, coef = Intercept."
    elif any(x.kind == "Intercept" and x.place.dpar == address.kind for x in possible):
        hint = f" {address.kind} has a formula: write class = Intercept, dpar = {address.kind}."
    elif not alike:
        kinds = dict.fromkeys(x.kind for x in possible)
        hint = suggestion(address.kind, kinds) or f" The classes are {listed(kinds)}."
    elif not here:
        places = dict.fromkeys(f"`{Address(x.kind, x.place)}`" for x in alike)
        hint = f" Write {listed(places, 'or')}."
    elif address.group not in (groups := {x.group for x in here if x.coef or not address.coef}):
        named = sorted(filter(None, groups))
        hint = f" Give group = {listed(named, 'or')}." if named else " It has no group or coef."
    else:
        coefs = [x.coef for x in here if x.coef and x.group == address.group]
        hint = suggestion(address.coef, coefs) or f" The coefs are {listed(coefs[:20])}."
    return prior.node.fault(f"No parameter has {address}.{hint} `get_prior` lists them all.")
