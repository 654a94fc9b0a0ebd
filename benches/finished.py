"""`wavelog check` on finished code: what it says of right code, and of code with a seeded fault."""

import json
import random
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import Bench, Kernel, run, table

VERDICTS = (0, 1, 3)
WAIT = re.compile(r"\ts_wait(cnt (vm|lgkm)cnt|_(load|ds|km|sample)cnt)")
IN_ORDER = re.compile(r"\tds_load_u16_d16|\tbuffer_load_dword v\d+, off, s\[0:3\].* glc")
COUNT = re.compile(r"(?<=cnt\()\d+|(?<=cnt 0x)[0-9a-f]+")
SOURCE = re.compile(r"(?<=, )([vs])(\d+)\b(?!\.)")


def assembly(bench: Bench, kernel: Kernel) -> tuple[Path, float]:
    """llc's assembly, and the time that it took."""
    path, compiled = bench.file(kernel, "s"), kernel.llc(kernel.path)
    path.write_text(compiled.stdout)
    return path, compiled.seconds


def ask(bench: Bench, *arguments: str | Path) -> tuple[list[Any], float]:
    result = run(bench.binary, "--jobs=1", *arguments, "--json", statuses=VERDICTS)
    return json.loads(result.stdout)["functions"], result.seconds


def alarms(bench: Bench) -> None:
    """What `check` finds in llc's code and in wavelog's, and how long its lints take."""

    def examine(kernel: Kernel) -> Counter[str]:
        theirs, llc_seconds = assembly(bench, kernel)
        ours = bench.file(kernel, "ours.s")
        bench.wavelog("compile", kernel.path, f"--cpu={kernel.cpu}", kernel.launch, "-o", ours)
        linted, seconds = ask(bench, "check", theirs)
        seen: Counter[str] = Counter()
        for whose, functions in ("llc", linted), ("wavelog", ask(bench, "check", ours)[0]):
            lints = {it["lint"] for function in functions for it in function["findings"]}
            seen.update(f"{whose}'s code: {lint}" for lint in lints or ["no finding"])
        for function in ask(bench, "check", kernel.path, f"--cpu={kernel.cpu}")[0]:
            seen[f"LLVM's passes: {function['validation']['verdict']}"] += 1
        bench.rows[f"alarms {kernel}"] = sorted(seen)
        assembler = ("llvm-mc-22", "-triple=amdgcn-amd-amdhsa", f"-mcpu={kernel.cpu}")
        # It refuses a few of llc's dual-issue pairs, and reads on.
        parsed = run(*assembler, "-filetype=null", theirs, statuses=(0, 1))
        times.append((seconds, parsed.seconds, llc_seconds))
        return seen

    times: list[tuple[float, float, float]] = []
    total = sum(bench.each("alarms", bench.kernels, examine), Counter[str]())
    table("`check` on right code", ["", "kernels"], sorted(total.items()))
    lints, assembler, llc = map(sum, zip(*times, strict=True))
    print(f"\nReading and linting assembly takes {lints / llc:.2f} times as long as llc -O3.")
    print(f"LLVM's assembler, which does the reading, takes {assembler / llc:.2f} by itself.")


def is_needed_wait(lines: list[str], at: int) -> bool:
    """llc also waits where accesses are in order anyway: between the loads of a register's halves,
    and between volatile accesses to a lane's own stack."""
    return bool(WAIT.match(lines[at])) and not IN_ORDER.match(lines[at + 1])


def drop_wait(lines: list[str], at: int, _: random.Random) -> str | None:
    return "" if is_needed_wait(lines, at) else None


def weaken_wait(lines: list[str], at: int, _: random.Random) -> str | None:
    if not is_needed_wait(lines, at):
        return None
    base, form = (16, "x") if "0x" in lines[at] else (10, "d")
    return COUNT.sub(lambda count: format(int(count[0], base) + 1, form), lines[at], count=1)


def drop_nop(lines: list[str], at: int, _: random.Random) -> str | None:
    """llc also idles after packed arithmetic and before it frees VGPRs, which no guide asks for."""
    is_nop = lines[at].startswith("\ts_nop")
    is_spare = lines[at - 1].startswith("\tv_pk_") or "DEALLOC" in "".join(lines[at : at + 2])
    return "" if is_nop and not is_spare else None


def change_register(lines: list[str], at: int, rng: random.Random) -> str | None:
    """A source becomes its neighbour. A dual-issue pair must keep its banks."""
    sources = list(SOURCE.finditer(lines[at]))
    if not sources or not re.match(r"\t(?!v_dual)[a-z]+_", lines[at]):
        return None
    source = rng.choice(sources)
    return (
        f"{lines[at][: source.start()]}{source[1]}{int(source[2]) ^ 1}{lines[at][source.end() :]}"
    )


Mutation = Callable[[list[str], int, random.Random], str | None]
MUTATIONS: dict[str, Mutation] = {
    "a wait dropped": drop_wait,
    "a wait weakened": weaken_wait,
    "an s_nop dropped": drop_nop,
    "a register changed": change_register,
}


@dataclass(frozen=True)
class Fault:
    kind: str
    line: int
    caught_by: str


def faults(bench: Bench) -> None:
    """How many seeded faults in llc's assembly `check` finds, or `verify` against the original."""

    def findings(path: Path) -> set[tuple[int, str]]:
        rows = ask(bench, "check", path)[0]
        return {(it["line"], it["message"]) for row in rows for it in row["findings"]}

    def seed(kernel: Kernel) -> list[Fault]:
        original, rng = assembly(bench, kernel)[0], random.Random(str(kernel))
        lines, known, results = original.read_text().split("\n"), findings(original), []
        for number, (kind, mutate) in enumerate(MUTATIONS.items()):
            places = rng.sample(range(len(lines)), len(lines))
            changes = ((at, mutate(lines, at, rng)) for at in places)
            at, new = next(((at, new) for at, new in changes if new is not None), (0, None))
            if new is None:
                continue
            mutant = bench.file(kernel, f"fault{number}.s")
            mutant.write_text("\n".join([*lines[:at], new, *lines[at + 1 :]]))
            caught_by = "check" if findings(mutant) - known else ""
            if not caught_by:
                rows = ask(bench, "verify", original, mutant)[0]
                caught_by = "verify" if any(it["verdict"] == "different" for it in rows) else ""
            results.append(Fault(kind, at + 1, caught_by))
        bench.rows[f"faults {kernel}"] = [vars(it) for it in results]
        return results

    seeded = [it for row in bench.each("faults", bench.kernels, seed) for it in row]
    counts = Counter((it.kind, it.caught_by) for it in seeded)
    rows = [[kind, *(counts[kind, by] for by in ("check", "verify", ""))] for kind in MUTATIONS]
    table("Seeded faults", ["", "check finds", "only verify finds", "neither"], rows)
