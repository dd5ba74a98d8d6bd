"""A tree of JSON values and numeric arrays in one zip file, which needs no pickle to read."""

import json
import zipfile
from typing import IO, Any
from urllib.parse import quote

import numpy as np

INDEX = "fit.json"
_LINK = "$npy"


def write_archive(file: IO[bytes], tree: dict[str, Any]) -> None:
    """Each array becomes a member, which the index links to as {"$npy": its name}."""

    def plain(value: Any, path: tuple[str, ...]) -> Any:
        if isinstance(value, np.ndarray):
            name = "/".join(quote(part, "") for part in path) + ".npy"
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, value, allow_pickle=False)
            return {_LINK: name}
        if isinstance(value, dict):
            return {key: plain(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item, (*path, str(i))) for i, item in enumerate(value)]
        return value.item() if isinstance(value, np.generic) else value

    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(INDEX), json.dumps(plain(tree, ()), indent=1))


def read_archive(file: IO[bytes]) -> dict[str, Any]:
    def linked(value: dict[str, Any]) -> Any:
        if set(value) != {_LINK}:
            return value
        with archive.open(value[_LINK]) as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            member.read()  # the checksum is tested at the end
        return array

    with zipfile.ZipFile(file) as archive:
        tree: dict[str, Any] = json.loads(archive.read(INDEX), object_hook=linked)
    return tree
