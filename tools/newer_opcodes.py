#!/usr/bin/env python3
"""Write the rows of src/isa/newer-opcodes.txt for the LLVM inside a library.

Usage: newer_opcodes.py VERSION LIBRARY, such as `24 site-packages/triton/_C/libtriton.so`.

Triton ships no headers, so LLVM's instruction descriptions are read from the library's data. Its
numbers for operand names and register classes are learnt from the opcodes that have not changed.
"""

import mmap
import re
import struct
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OUTPUT = ROOT / "src/isa/newer-opcodes.txt"
ENCODING = re.compile(r"_(si|ci|vi|gfx[0-9]+[a-z]*)(_|$)")
IMMEDIATE = ":i::"
PSEUDO, CONVERGENT = 1 << 3, 1 << 36
# The layouts of MCInstrDesc, MCOperandInfo and MCRegisterDesc, and a row of operand names.
DESCRIPTION, OPERAND = struct.Struct("IHBBHBBHHQQ"), struct.Struct("hBBH")
REGISTER, MOST_OPERANDS = struct.Struct("I20x"), 24

# The number of its name, then its MCOperandInfo.
Operand = tuple[int, ...]


@dataclass(frozen=True)
class Opcode:
    name: str
    flags: int
    target_flags: int
    defs: int
    operands: list[Operand]
    implicit_defs: list[str]
    implicit_uses: list[str]


def read_opcodes(library: str) -> Iterator[Opcode]:
    listing = subprocess.check_output(["nm", "--print-size", "--demangle", library], text=True)
    with open(library, "rb") as file:
        data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)

    def symbol(pattern: str) -> range:
        """Constant data is mapped at its offset in the file."""
        found = re.search(rf"^(\w+) (\w+) r llvm::AMDGPU{pattern}$", listing, re.M)
        if not found:
            sys.exit(f"{library} has no symbol llvm::AMDGPU{pattern}")
        return range(int(found[1], 16), int(found[1], 16) + int(found[2], 16))

    def text(at: int) -> str:
        return data[at : data.find(b"\0", at)].decode()

    names, indices = symbol("InstrNameData").start, symbol("InstrNameIndices")
    descriptions, count = symbol("Descs").start, len(indices) // 4
    registers, register_names = symbol("RegDesc").start, symbol("RegStrings").start
    rows = symbol("::getInstructionIndexForOpLookup.*::InstructionIndex").start
    operand_names = symbol("::getOperandIdxName.*::OperandMap").start
    lists = descriptions + count * DESCRIPTION.size
    for number, name in enumerate(struct.unpack_from(f"{count}I", data, indices.start)):
        fields = DESCRIPTION.unpack_from(data, lists - (number + 1) * DESCRIPTION.size)
        own, explicit, defs, _, _, uses, writes, first, first_implicit, flags, target = fields
        if own != number:
            sys.exit("the layout of MCInstrDesc has changed")
        row = operand_names + MOST_OPERANDS * struct.unpack_from("H", data, rows + 2 * number)[0]
        operands = [
            (data[row + at], *OPERAND.unpack_from(data, lists + (first + at) * OPERAND.size))
            for at in range(explicit)
        ]
        implicit = [
            text(register_names + REGISTER.unpack_from(data, registers + it * REGISTER.size)[0])
            for it in struct.unpack_from(f"{uses + writes}H", data, lists + 2 * first_implicit)
        ]
        yield Opcode(
            text(names + name), flags, target, defs, operands, implicit[uses:], implicit[:uses]
        )


def table(name: str) -> list[list[str]]:
    return [row.split() for row in (ROOT / "src/isa/tables" / name).read_text().splitlines()]


def listed(items: list[str]) -> str:
    return ",".join(items) or "-"


def describe(opcodes: list[Opcode], version: str) -> Iterator[str]:
    """A row for each opcode that is new, or has another count of operands."""
    shapes, spellings = table("shapes.txt"), table("operands.txt")
    known = {
        name: [spellings[int(at)][0] for at in shapes[int(shape)][3].split(",") if at != "-"]
        for name, shape, _ in table("opcodes.txt")
    }
    lines = (ROOT / "tools/opcode-properties.txt").read_text().splitlines()
    patterns = [line.split(" ", 1) for line in lines if line[:1].isalpha()]
    learnt: dict[Operand, Counter[str]] = defaultdict(Counter)
    changed = []
    for opcode in opcodes:
        if opcode.name in known and len(known[opcode.name]) == len(opcode.operands):
            for operand, spelling in zip(opcode.operands, known[opcode.name], strict=True):
                learnt[operand][spelling] += 1
        elif opcode.name in known or opcode.flags & PSEUDO or not ENCODING.search(opcode.name):
            changed.append(opcode)

    usual = {operand: counts.most_common(1)[0][0] for operand, counts in learnt.items()}
    for opcode in changed:
        # Unknown opcodes are safe. These stay so: the ones that belong to no target, which wavelog
        # reads by position, and those with a register of a class that cannot be named.
        is_named = all(it in usual or it[1] < 0 for it in opcode.operands)
        if not opcode.target_flags or not is_named:
            continue
        columns = [
            opcode.name,
            version,
            # LLVM does not mark every opcode that reads other lanes.
            f"{opcode.flags | CONVERGENT:X}",
            f"{opcode.target_flags:X}",
            str(opcode.defs),
            listed([usual.get(it, IMMEDIATE) for it in opcode.operands]),
            listed(opcode.implicit_defs).lower(),
            listed(opcode.implicit_uses).lower(),
            listed([name for name, pattern in patterns if re.search(pattern, opcode.name)]),
        ]
        yield " ".join(columns) + "\n"


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    version, library = sys.argv[1:]
    others = [row for row in OUTPUT.read_text().splitlines(True) if row.split()[1] != version]
    OUTPUT.write_text("".join(sorted([*others, *describe(list(read_opcodes(library)), version)])))


if __name__ == "__main__":
    main()
