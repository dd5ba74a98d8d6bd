"""Identifiers that Stan accepts, for names that users have chosen."""

import itertools
import re
import unicodedata
from collections.abc import Container, Iterable


def stan_names(names: Iterable[str], reserved: Container[str]) -> dict[str, str]:
    """A distinct identifier for each name: the same one, where Stan allows it."""

    def spelt(letter: str) -> str:
        words = unicodedata.name(letter, "").split()
        if words[:1] == ["GREEK"] and words[-1].isalpha():
            word = words[-1].replace("LAMDA", "LAMBDA")
            return word.title() if letter.isupper() else word.lower()
        return unicodedata.normalize("NFKD", letter)[0]

    found = {name: name for name in names}
    for name in found:
        new = re.sub(r"\W", "_", "".join(map(spelt, name)), flags=re.ASCII)
        new = re.sub("__+$", "_", new if new[:1].isalpha() else f"x{new}")
        if new != name or new in reserved:
            found[name] = fresh(f"{new}_" if new in reserved else new, set(found.values()))
    return found


def fresh(name: str, taken: Container[str]) -> str:
    numbered = (f"{name.rstrip('_')}_{k}" for k in itertools.count(2))
    return next(each for each in itertools.chain([name], numbered) if each not in taken)
