"""Text that its author has marked as Markdown, in a small tree that every format can set.

A node is ("text" | "code_inline" | "code_block", text), ("math" | "display", maths),
("link", address, *nodes), ("heading", level, *nodes), ("ordered_list", start, *nodes), or one of
markdown-it's other kinds with its nodes. Raw HTML is text.
"""

from __future__ import annotations

import textwrap
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from mdit_py_plugins.dollarmath import dollarmath_plugin

from instan.errors import InstanError
from instan.views.reports.latex import from_latex

Prose = tuple[Any, ...]

_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table")
# "$5 and $6" is money.
_PARSER.use(dollarmath_plugin, allow_space=False, allow_digits=False, double_inline=True)


class Markdown(str):
    """Prose for a report, with emphasis, lists, tables, links, code and `$` mathematics."""


def dedented(text: str) -> str:
    """An indented string of a script must not become a block of code."""
    first, _, rest = text.replace("\r\n", "\n").partition("\n")
    is_inline = bool(first.strip()) and all(x[:1] in " \t" for x in rest.split("\n"))
    whole = f"{first}\n{textwrap.dedent(rest)}" if is_inline else f"{first}\n{rest}"
    return textwrap.dedent(whole).strip()


def parsed(text: str) -> Prose:
    return _node(SyntaxTreeNode(_PARSER.parse(text)))


def _node(node: SyntaxTreeNode) -> Prose:
    parts = [_node(each) for each in node.children]
    match node.type:
        case "text" | "code_inline":
            return (node.type, node.content)
        case "softbreak":
            return ("text", " ")
        case "fence" | "code_block":
            return ("code_block", node.content.rstrip("\n"))
        case "math_inline":
            return ("math", from_latex(node.content))
        case "math_block" | "math_block_label" | "math_inline_double":
            return ("display", from_latex(node.content))
        case "link" if (address := str(node.attrs["href"])).startswith(("http:", "https:")):
            return ("link", address, *parts)
        case "image":
            raise InstanError("Prose cannot hold an image. Give the report a figure beside it.")
        case "heading":
            return ("heading", min(int(node.tag[1]) + 2, 6), *parts)
        case "ordered_list":
            return ("ordered_list", int(node.attrs.get("start", 1)), *parts)
        case "link" | "paragraph" if node.type == "link" or node.hidden:
            return ("inline", *parts)
    return (node.type, *parts)
