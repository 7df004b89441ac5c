"""How a kernel's arguments are spelled on the command line."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sassmith.diagnostics import Diagnostic, Location, SassmithError
from sassmith.gpu.parameters import SCALARS
from sassmith.gpu.values import make_scalar

_SPELLINGS = "write FILE.npy, a scalar such as i32:7 or f32:0.5, zeros such as f32[32,1024], or bytes:00ff"
_ZEROS = re.compile(r"(\w+)\[(\d+(?:,\d+)*)\]")


def read_argument(word: str) -> object:
    if word.endswith(".npy"):
        return _read_array(word)
    type_name, _, value = word.partition(":")
    try:
        if (zeros := _ZEROS.fullmatch(word)) and zeros[1] in SCALARS:
            return np.zeros([int(side) for side in zeros[2].split(",")], SCALARS[zeros[1]])
        if type_name == "bytes":
            return bytes.fromhex(value)
        if type_name in SCALARS:
            number = float(value) if SCALARS[type_name].kind == "f" else _read_integer(value)
            return make_scalar(number, type_name, f"the argument {word}")
        return _read_number(word)
    except ValueError:
        raise SassmithError(f"cannot read the argument {word!r}; {_SPELLINGS}") from None
    except MemoryError:
        raise SassmithError(f"there is not enough memory for the argument {word}") from None


def files_among(words: Iterable[str]) -> list[Path]:
    return [Path(word) for word in words if word.endswith(".npy")]


def _read_array(path: str) -> NDArray[Any] | np.void:
    try:
        with open(path, "rb") as stream:
            array: NDArray[Any] = np.lib.format.read_array(stream, allow_pickle=False)
    except OSError as error:
        raise SassmithError(Diagnostic(f"cannot read: {error.strerror}", Location(path))) from error
    except (ValueError, MemoryError) as error:
        problem = f"not an array of numbers as numpy.save writes it: {error}"
        raise SassmithError(Diagnostic(problem, Location(path))) from error
    if array.ndim == 0 and array.dtype.names:
        return np.void(array[()], dtype=array.dtype)
    return array


def _read_number(word: str) -> int | float:
    try:
        return _read_integer(word)
    except ValueError:
        return float(word)


def _read_integer(word: str) -> int:
    return int(word, 16 if "0x" in word.lower() else 10)


def read_extent(option: str, word: str) -> tuple[int, ...]:
    try:
        return tuple(int(side) for side in word.split(","))
    except ValueError:
        raise SassmithError(f"{option} takes X, X,Y or X,Y,Z in whole numbers, not {word!r}") from None
