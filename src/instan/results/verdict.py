"""Whether a run can be trusted, in plain words."""

import textwrap
from dataclasses import dataclass
from typing import Any, NamedTuple

WIDTH = 100


class Finding(NamedTuple):
    """One thing worth knowing. A serious one means that the estimates cannot be trusted."""

    kind: str
    text: str
    serious: bool = False


class Text(str):
    """Lines that a notebook shows as they would be printed."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self)


@dataclass(frozen=True)
class Verdict:
    findings: tuple[Finding, ...]

    @property
    def trusted(self) -> bool:
        return not any(finding.serious for finding in self.findings)

    @property
    def kinds(self) -> set[str]:
        return {finding.kind for finding in self.findings}

    @property
    def heading(self) -> str:
        if {finding.kind for finding in self.findings if finding.serious} == {"unchecked"}:
            return "These estimates are unchecked: they may be right or wrong."
        if not self.trusted:
            return "Do not trust these estimates."
        if "prior" in self.kinds:
            return "The run passed its convergence checks, but its priors need a look."
        return "The run passed its convergence checks."

    def __repr__(self) -> str:
        wrapper = textwrap.TextWrapper(WIDTH, "- ", "  ", break_on_hyphens=False)
        return "\n".join([self.heading, *(wrapper.fill(finding.text) for finding in self.findings)])
