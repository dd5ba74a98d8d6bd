"""The C functions that SciPy's Cython modules export in `__pyx_capi__`."""

import ctypes
from typing import Any


def signature(capsule: Any) -> bytes:
    read = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    return read(("PyCapsule_GetName", ctypes.pythonapi))(capsule)


def address(capsule: Any) -> int:
    read = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return read(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature(capsule))
