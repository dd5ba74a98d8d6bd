"""Text to tokens, with each `#include` read in place."""

import ntpath
import os
import re
from collections.abc import Sequence

from instan.compiler.stan import limits
from instan.compiler.stan.diagnostics import Report
from instan.compiler.stan.source import Source, Span

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_EXPONENT = rf"(?:[eE][+-]?{_DIGITS})"
_TOKEN = re.compile(
    rf"""(?:[ \t\r\n\f]+|//[^\n]*|/\*.*?\*/)*+(?:
      (?P<name>[A-Za-z][A-Za-z0-9_]*)
    | (?P<real>(?:{_DIGITS}\.(?:{_DIGITS})?|\.{_DIGITS}){_EXPONENT}?|{_DIGITS}{_EXPONENT})
    | (?P<int>{_DIGITS})
    | (?P<comment>/\*.*)
    | (?P<symbol>%/%|\.[*/]=?|\.\^|[-+*/<>=!]=?|&&|\|\||[][(){{}},;:?|~^'%\\])
    | (?P<string>"[^"\n]*")
    | (?P<include>\#include[ \t\r\n]*(?:"[^"\n]*"|<[^>\n]*>|[^\s;]*))
    | (?P<hash>\#[^\n]*)
    | (?P<end>\Z)
    | (?P<stray>"[^\n]*|[“”][^\n“”"]*[“”"]|ˆ|[^\W\d]\w*|.)
    )""",
    re.VERBOSE | re.DOTALL,
)
_PLAIN = {"name", "real", "int", "symbol", "string"}
# What typesetting makes of Stan's symbols, as met in code copied from a PDF or a slide.
TYPESET = {
    **dict.fromkeys("∼˜～", "~"),
    **dict.fromkeys("−–‐", "-"),
    **dict.fromkeys("∗×·", "*"),
    **{"ˆ": "^", "≤": "<=", "≥": ">=", "≠": "!="},
}
# Signs whose meaning is only likely.
_DOUBTFUL = {**dict.fromkeys("’‘′`´", "'"), "—": "-", "←": "=", "&": "&&"}
_ADVICE = {
    ".": "A name holds only letters, digits and `_`: write `a_b` for `a.b`.",
    "$": "Stan has no lists or frames: pass each column as a variable of its own.",
    "@": "The matrix product is `*`.",
}


class Token(Span):
    """`kind` is name, int, real, string, symbol, end, or stray for what has been reported."""

    __slots__ = ("kind", "word")

    def __init__(self, source: Source, start: int, end: int, kind: str, word: str) -> None:
        self.source = source
        self.start = start
        self.end = end
        self.kind = kind
        self.word = word


class Lexer:
    """`tokens` ends with one of kind "end". `code` is the text with its includes in place."""

    def __init__(self, source: Source, folders: Sequence[str], report: Report) -> None:
        self.report = report
        self.folders = [*folders, *_folder(source)]
        self.tokens: list[Token] = []
        self.characters = 0
        self.includes = 0
        self.code = self._read(source, [os.path.realpath(source.path)] if source.path else [])
        end = len(source.text.rstrip())
        self.tokens.append(Token(source, end, end, "end", ""))

    def _read(self, source: Source, within: list[str]) -> str:
        text = source.text
        self.characters += len(text)
        if self.characters > limits.CHARACTERS:
            message = f"The program is longer than the limit of {limits.CHARACTERS:,} characters."
            fix = "Pass numbers as data, and replace repeated lines with a loop."
            self.report.refuse(Span(Source(text[:80], source.path), 0, 0), message, fix)
        pieces, copied = [], 0
        for match in _TOKEN.finditer(text):
            kind = match.lastgroup or ""
            token = Token(source, match.start(kind), match.end(), kind, match[kind])
            if kind in _PLAIN:
                self.tokens.append(token)
            elif kind == "include":
                pieces += [text[copied : token.start], self._include(token, within), "\n"]
                copied = token.end
            elif kind == "hash":
                self.report.old(token, "A comment after `#`", "//" + token.word[1:40].rstrip())
            elif kind == "comment":
                opening = Span(source, token.start, token.start + 2)
                self.report.refuse(opening, "This comment is never closed.", "End it with `*/`.")
            elif kind == "stray":
                self._stray(token)
        return "".join(pieces) + text[copied:]

    def _stray(self, token: Token) -> None:
        word = token.word
        message = f"Stan does not use the character `{word[0]}`."
        fix = _ADVICE.get(word, "Remove it.")
        if sign := TYPESET.get(word) or _DOUBTFUL.get(word):
            token.kind, token.word = "symbol", sign
            fix = f"Type `{token.word}` in its place, here and wherever else it stands."
        elif word[0] == '"':
            message, fix = "This string is not closed on its line.", 'End it with `"`.'
        elif word[0] in "“”" and len(word) > 1:
            token.kind, fix = "string", 'Put strings between straight quotes, `"`.'
        elif word[0].isalpha() or word[0] == "_":
            message = f"`{word[:60]}` cannot be part of a name."
            fix = "A name starts with a letter, and holds only a-z, A-Z, digits and `_`."
        elif word.isspace() or not word.isprintable():
            token.kind = ""
            message = f"There is an invisible character here, U+{ord(word):04X}."
            fix = "Type a plain space in its place, here and wherever else it stands."
        if word in TYPESET and self.report.first("stray", word):
            message = f"instan reads `{word}` as `{sign}`, but Stan does not."
            self.report.warn("character", token, message, fix)
        elif self.report.first("stray", word):
            self.report.error("character", token, message, fix)
        if token.kind:
            self.tokens.append(token)

    def _include(self, token: Token, within: list[str]) -> str:
        name = token.word.removeprefix("#include").strip().strip('"<>').lstrip("/\\")
        if ntpath.splitdrive(name)[0]:
            fix = "Write its path from the folder of the program's file, or from an include path."
            self.report.refuse(token, f"`{name}` starts at a drive, which `#include` cannot.", fix)
        folders = list(dict.fromkeys([*_folder(token.source), *self.folders]))
        path = next(filter(os.path.isfile, (os.path.join(f, name) for f in folders)), None)
        if path is None:
            where = ", ".join(os.path.abspath(folder) for folder in folders)
            message = f"There is no file `{name}` to include" + (f" in {where}." if where else ".")
            fix = "Its path starts from the folder of the program's file, or from an include path."
            self.report.refuse(token, message, fix)
        if os.path.realpath(path) in within:
            self.report.refuse(token, f"`{name}` includes itself.", "Remove this `#include`.")
        self.includes += 1
        if self.includes > limits.INCLUDES:
            self.report.refuse(token, f"The program includes over {limits.INCLUDES} files.")
        try:
            with open(path, encoding="utf-8-sig", errors="replace") as file:
                text = file.read(limits.CHARACTERS + 1)
        except OSError as error:
            self.report.refuse(token, f"`{name}` cannot be read: {error.strerror}.")
        return self._read(Source(text, path), [*within, os.path.realpath(path)])


def _folder(source: Source) -> list[str]:
    return [os.path.dirname(source.path)] if source.path else []
