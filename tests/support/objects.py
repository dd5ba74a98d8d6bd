"""The symbols that an object file leaves to the linker."""

import struct


def undefined_in_elf(code):
    (table,), (count,) = struct.unpack_from("<Q", code, 40), struct.unpack_from("<H", code, 60)
    sections = [struct.unpack_from("<IIQQQQII", code, table + 64 * k) for k in range(count)]
    [(start, size, strings)] = [(s[4], s[5], sections[s[6]][4]) for s in sections if s[1] == 2]
    symbols = struct.iter_unpack("<IBBHQQ", code[start : start + size])
    return {
        _text(code, strings + name) for name, _, _, section, *_ in symbols if name and not section
    }


def undefined_in_mach_o(code):
    at = 32
    while struct.unpack_from("<I", code, at)[0] != 2:
        at += struct.unpack_from("<I", code, at + 4)[0]
    start, count, strings = struct.unpack_from("<III", code, at + 8)
    symbols = struct.iter_unpack("<IBBHQ", code[start : start + 16 * count])
    return {_text(code, strings + name)[1:] for name, type, *_ in symbols if type == 1}


def _text(code, start):
    return code[start : code.index(0, start)].decode()
