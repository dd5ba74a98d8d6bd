"""Blocks as a file. A user's text is escaped or passed as data, and never becomes markup."""

from __future__ import annotations

import base64
import json
import re
import tempfile
import urllib.parse
from collections.abc import Callable, Sequence
from importlib import resources
from pathlib import Path

from instan.files.files import make_folder, replacing, require
from instan.results.display.frames import escape_latex, escape_markdown
from instan.views.reports.blocks import (
    Block,
    Code,
    Grid,
    Heading,
    Marked,
    Notation,
    Paragraph,
    Picture,
    Verdict,
)
from instan.views.reports.maths import GREEK, Math

_SIGNS = "∼ sim ∝ propto ← leftarrow ⋮ vdots … ldots ∨ lor ∧ land ¬ lnot ≠ ne ≤ le ≥ ge < lt > gt"
_SIGNS += " ⋅ cdot × times ⊙ odot ⊘ oslash ∖ backslash • bullet ∈ in ∣ mid ∞ infty | vert"
_SIGNS += " { lbrace } rbrace [ lbrack ] rbrack"
_COMMANDS = dict(zip(_SIGNS.split()[::2], _SIGNS.split()[1::2], strict=True))
_COMMANDS |= {letter: name for name, letter in GREEK.items()}
_LATEX = str.maketrans({"−": "-"} | {sign: f"\\{name} " for sign, name in _COMMANDS.items()})


def _template(name: str) -> str:
    return (resources.files(__package__) / name).read_text("utf-8")


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "replace")


def html(blocks: Sequence[Block], path: Path) -> bytes:
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    pairs = [(type(block).__name__, block) for block in blocks]
    return _bytes(environment.from_string(_template("page.html")).render(blocks=pairs))


def pdf(blocks: Sequence[Block], path: Path) -> bytes:
    """The template is fixed, and reads the blocks from JSON."""
    typst = require("typst", "pdf")
    with tempfile.TemporaryDirectory() as name:
        folder, records = Path(name), []
        for number, block in enumerate(blocks):
            records.append({"kind": type(block).__name__, **block._asdict()})
            if isinstance(block, Picture):
                records[-1]["png"] = f"{number}.png"
                (folder / f"{number}.png").write_bytes(block.png)
        (folder / "blocks.json").write_bytes(_bytes(json.dumps(records, ensure_ascii=False)))
        (folder / "pages.typ").write_bytes(_bytes(_template("pages.typ")))
        return bytes(typst.compile(str(folder / "pages.typ"), root=name))


def markdown(blocks: Sequence[Block], path: Path) -> bytes:
    """The pictures go in a folder beside the file."""
    parts, pictures, folder = [], 0, path.with_name(f"{path.stem}_files")
    for block in blocks:
        match block:
            case Heading(text, level):
                parts.append(f"{'#' * level} {_escaped(text)}")
            case Paragraph(text):
                parts.append(_escaped(text))
            case Marked(source):
                parts.append(source)
            case Code(text, language):
                fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
                parts.append(f"{fence}{language}\n{text}\n{fence}")
            case Notation(statements):
                lines = " \\\\\n".join(
                    f"{_tex(left)} &{relation.translate(_LATEX)} {_tex(right)} && {_tex(remark)}"
                    for left, relation, right, remark in statements
                )
                parts.append(f"$$\n\\begin{{aligned}}\n{lines}\n\\end{{aligned}}\n$$")
            case Grid(rows, notes):
                head, *body = (f"| {' | '.join(map(_escaped, row))} |" for row in rows)
                parts.append("\n".join([head, "|:--|" + "--:|" * (len(rows[0]) - 1), *body]))
                parts += map(_escaped, notes)
            case Verdict(text, findings):
                parts.append("\n- ".join([f"**{_escaped(text)}**", *map(_escaped, findings)]))
            case Picture(png, _, caption):
                pictures += 1
                with replacing(make_folder(folder) / f"figure-{pictures}.png") as file:
                    file.write(png)
                address = urllib.parse.quote(f"{folder.name}/figure-{pictures}.png")
                parts += [f"![Figure {pictures}]({address})", _escaped(caption)]
    return _bytes("\n\n".join(filter(None, parts)) + "\n")


def _escaped(text: str) -> str:
    """On one line, whose start must open no heading, list, rule or definition of a link."""
    text = escape_markdown(" ".join(text.split())).replace("#", r"\#")
    return re.sub(r"^(\d*)((?<=\d)[.)](?= |$)|^[-+](?![\d.])|^\[)", r"\1\\\2", text)


def _tex(math: Math) -> str:
    match math:
        case ("letter" | "number" | "sign", text):
            return text.translate(_LATEX)
        case ("word" | "upright" as kind, text) if re.fullmatch(r"\w+", text, re.ASCII):
            return f"\\math{'it' if kind == 'word' else 'rm'}{{{escape_latex(text)}}}"
        case ("word" | "upright", text):
            return (
                text.translate(_LATEX) if text in _COMMANDS else f"\\text{{{escape_latex(text)}}}"
            )
        case ("row", *parts):
            return " ".join(map(_tex, parts))
        case ("fence", opening, closing, inner):
            return (
                f"\\left{opening.translate(_LATEX)}{_tex(inner)}\\right{closing.translate(_LATEX)}"
            )
        case ("sub" | "sup" as kind, base, script):
            # With spaces around it, no reader of Markdown takes the _ for emphasis.
            return f"{{{_tex(base)}}}{' _ ' if kind == 'sub' else '^'}{{{_tex(script)}}}"
        case ("fraction", top, bottom):
            return f"\\frac{{{_tex(top)}}}{{{_tex(bottom)}}}"
        case ("root", inner):
            return f"\\sqrt{{{_tex(inner)}}}"
        case ("accent", name, inner):
            return f"\\{name}{{{_tex(inner)}}}"
    return r"\;"


FORMATS: dict[str, Callable[[Sequence[Block], Path], bytes]] = {
    ".html": html,
    ".pdf": pdf,
    ".md": markdown,
}
