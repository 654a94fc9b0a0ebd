"""Edits that change what a kernel does, made on the text of llc's MIR.

They share nothing with wavelog. Each skips the places where it plainly changes nothing, but none
can know for sure, so the benchmark lists the edits that survive.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

REGISTER = re.compile(r"(%\d+|\$(?:vcc|scc|m0|exec))(?:_lo)?(?:\.(\w+))?")
OPCODE = re.compile(r"\b[A-Z][A-Z0-9]*_\w+|\b(?:COPY|PHI)\b")
TERMINATOR = re.compile(r"BRANCH|_term$|^SI_(IF|ELSE|LOOP|RETURN)$|ENDPGM")
# Which of an access's integer operands is its offset.
OFFSETS = {"DS": 0, "GLOBAL": -2, "FLAT": -2, "SCRATCH": -2, "S": -2, "BUFFER": -3}
# How far apart two instructions that are brought past each other may be.
REACH = 40
STEPS = ("getelementptr", "bitcast")

Part = tuple[str, str]


@dataclass(frozen=True)
class Edit:
    """Moves a line to just above another, replaces it, or, with neither, drops it."""

    line: int
    above: int | None = None
    text: str | None = None


@dataclass
class Instruction:
    line: int
    text: str
    opcode: str
    writes: list[Part]
    reads: list[Part]
    memory: str

    @property
    def loads(self) -> bool:
        return "load (" in self.memory and "store" not in self.memory

    @property
    def stores(self) -> bool:
        return "store (" in self.memory and "load" not in self.memory

    @property
    def is_fixed(self) -> bool:
        return self.opcode == "PHI" or bool(TERMINATOR.search(self.opcode))

    @property
    def writes_exec(self) -> bool:
        # llc marks the copy that saves exec as writing it, to keep it in place.
        return self.opcode != "COPY" and any(name == "$exec" for name, _ in self.writes)

    def metadata(self, key: str) -> str | None:
        found = re.search(rf"{key} (!?\d+)", self.memory)
        return found[1] if found else None


def parse(line: int, text: str) -> Instruction | None:
    code, _, memory = text.partition(" :: ")
    opcode = OPCODE.search(code)
    if not text.startswith("    ") or not opcode or code.lstrip().startswith(("succ", "live")):
        return None
    writes: list[Part] = REGISTER.findall(code[: opcode.start()])
    reads: list[Part] = []
    for operand in code[opcode.end() :].split(", "):
        if "implicit-def" in operand:
            writes += REGISTER.findall(operand)
        elif "undef" not in operand:
            reads += REGISTER.findall(operand)
    return Instruction(line, text, opcode[0], writes, reads, memory)


def overlap(ones: list[Part], others: list[Part]) -> bool:
    return any(
        name == other and (not sub or not theirs or set(sub.split("_")) & set(theirs.split("_")))
        for name, sub in ones
        for other, theirs in others
    )


class Kernel:
    """A MIR file with one function."""

    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        self.body = next(at for at, line in enumerate(self.lines) if line.startswith("body:"))
        self.blocks: list[list[Instruction]] = []
        for at in range(self.body, len(self.lines)):
            if self.lines[at].startswith("  bb."):
                self.blocks.append([])
            elif instruction := parse(at, self.lines[at]):
                self.blocks[-1].append(instruction)
        self.instructions = [it for block in self.blocks for it in block]
        self.uses = Counter(name for it in self.instructions for name, _ in it.reads)

    def is_used(self, instruction: Instruction) -> bool:
        written = (name for name, _ in instruction.writes if f"dead {name}" not in instruction.text)
        return instruction.stores or any(self.uses[name] for name in written)

    @cached_property
    def definitions(self) -> dict[str, str]:
        pairs = (line.strip().split(" = ", 1) for line in self.lines[: self.body])
        return {pair[0]: pair[1] for pair in pairs if len(pair) == 2}

    def pointers(self, access: Instruction) -> list[str]:
        """The IR pointers that an access's address is derived from, the last being its object."""
        found = re.search(r"%ir\.([\w.]+)|(@[\w.]+|%stack\.\d+)", access.memory)
        chain = [found[2] or f"%{found[1]}"] if found else []
        while chain and (text := self.definitions.get(chain[-1], "")).startswith(STEPS):
            chain.append(re.findall(r"[%@][\w.]+|$", text.rpartition(", ptr ")[2])[0])
        return chain

    def indices(self, access: Instruction) -> set[str]:
        """The IR values that those pointers add."""
        steps = (self.definitions.get(it, "") for it in self.pointers(access)[:-1])
        return {name for step in steps for name in re.findall(r"i(?:32|64) (%[\w.]+)", step)}

    def apply(self, edit: Edit) -> str:
        lines = [[line] for line in self.lines]
        lines[edit.line] = [edit.text] if edit.text else []
        if edit.above is not None:
            lines[edit.above].insert(0, self.lines[edit.line])
        return "\n".join(line for group in lines for line in group)

    def describe(self, edit: Edit) -> str:
        what = f"above line {edit.above + 1}" if edit.above is not None else edit.text or "dropped"
        return f"line {edit.line + 1}: {self.lines[edit.line].strip()} -> {what.strip()}"


def passed_going_up(block: list[Instruction], at: int) -> Iterator[Instruction]:
    """The instructions that one can rise above without changing any register's value."""
    mover = block[at]
    reads = [part for part in mover.reads if part[0] != "$exec"]
    for other in reversed(block[max(0, at - REACH) : at]):
        touched = other.reads + other.writes
        if other.is_fixed or overlap(other.writes, reads) or overlap(touched, mover.writes):
            return
        yield other


def swap_dependent(kernel: Kernel) -> Iterator[Edit]:
    for block in kernel.blocks:
        for first, second in zip(block, block[1:], strict=False):
            if first.is_fixed or second.is_fixed or first.opcode == "IMPLICIT_DEF":
                continue
            flows = overlap([it for it in first.writes if it[0] != "$exec"], second.reads)
            clobbers = overlap(first.reads, second.writes) and kernel.is_used(first)
            if (flows or clobbers and not second.writes_exec) and kernel.is_used(second):
                yield Edit(second.line, above=first.line)


def offset_of(access: Instruction) -> re.Match[str] | None:
    which = OFFSETS.get(access.opcode.split("_")[0])
    numbers = list(re.finditer(r"(?<=, )-?\d+(?=,| ::)", access.text.partition("(load")[0]))
    return numbers[which] if access.memory and which is not None and len(numbers) >= 2 else None


def change_offset(kernel: Kernel) -> Iterator[Edit]:
    for it in filter(kernel.is_used, kernel.instructions):
        if offset := offset_of(it):
            start, end = offset.span()
            yield Edit(it.line, text=f"{it.text[:start]}{int(offset[0]) + 4}{it.text[end:]}")


def change_subregister(kernel: Kernel) -> Iterator[Edit]:
    named: dict[str, set[str]] = defaultdict(set)
    for it in kernel.instructions:
        for name, sub in it.reads + it.writes:
            named[name] |= {sub} if re.fullmatch(r"sub\d+", sub) else set()
    for it in filter(kernel.is_used, kernel.instructions):
        for name, sub in it.reads:
            if sub in named[name] and (others := sorted(named[name] - {sub})):
                head, opcode, tail = it.text.partition(it.opcode)
                other = others[it.line % len(others)]
                tail = re.sub(rf"{name}\.{sub}\b", f"{name}.{other}", tail, count=1)
                yield Edit(it.line, text=head + opcode + tail)


def drop_store(kernel: Kernel) -> Iterator[Edit]:
    return (Edit(it.line) for it in kernel.instructions if it.stores)


def may_alias(kernel: Kernel, store: Instruction, load: Instruction) -> bool:
    """Two pointers that nothing tells apart, or the same field of two elements of one array."""
    if any(
        store.metadata(key) != load.metadata(key) for key in ("addrspace", "!tbaa", "!alias.scope")
    ):
        return False
    objects = [kernel.pointers(it)[-1:] for it in (store, load)]
    if objects[0] == objects[1] != []:
        offsets = [offset_of(it) for it in (store, load)]
        # a[i] and a[i + k] meet only if k can be zero, and a stride cannot.
        ours, theirs = (kernel.indices(it) for it in (store, load))
        same_field = len({it[0] if it else None for it in offsets}) == 1
        return same_field and not (ours < theirs or theirs < ours)
    return store.metadata("addrspace") != "5"


def ordinary_loads(kernel: Kernel) -> Iterator[tuple[list[Instruction], int]]:
    for block in kernel.blocks:
        for at, it in enumerate(block):
            if it.loads and kernel.is_used(it) and not re.search("invariant|noclobber", it.memory):
                yield block, at


def load_over_store(kernel: Kernel) -> Iterator[Edit]:
    for block, at in ordinary_loads(kernel):
        store = next((it for it in passed_going_up(block, at) if it.stores), None)
        if store and may_alias(kernel, store, block[at]):
            yield Edit(block[at].line, above=store.line)


def load_over_barrier(kernel: Kernel) -> Iterator[Edit]:
    for block, at in ordinary_loads(kernel):
        passed = passed_going_up(block, at)
        barrier = next((it for it in passed if it.opcode.startswith("S_BARRIER")), None)
        if barrier and block[at].metadata("addrspace") in ("1", "3"):
            yield Edit(block[at].line, above=barrier.line)


def over_exec_write(kernel: Kernel) -> Iterator[Edit]:
    for block in kernel.blocks:
        for at, it in enumerate(block):
            if it.stores or it.opcode.startswith("V_CMP") and kernel.is_used(it):
                passed = passed_going_up(block, at)
                if write := next((other for other in passed if other.writes_exec), None):
                    yield Edit(it.line, above=write.line)


KINDS: dict[str, Callable[[Kernel], Iterator[Edit]]] = {
    "dependent instructions swapped": swap_dependent,
    "offset changed": change_offset,
    "subregister changed": change_subregister,
    "store dropped": drop_store,
    "load moved over an aliasing store": load_over_store,
    "load moved over a barrier": load_over_barrier,
    "store or compare moved over an exec write": over_exec_write,
}
