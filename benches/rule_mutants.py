#!/usr/bin/env python3
"""Change one constant or operator of a standard rule, and see whether `rules prove` refutes it.

Exits with 1 below the goal. docs/benchmarks.md explains the figures.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT, Bench, table
from run import build_wavelog

GOAL = 0.95
VERDICTS = (
    "refuted", "undecided", "missed", "only tested", "still right", "never fires", "does not load",
)  # fmt: skip
OTHER_OPERATOR = {
    "+": "-", "-": "+", "*": "+", "/": "*", "%": "/", "<<": ">>", ">>": "<<", "&": "|", "|": "&",
    "^": "|", "<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "==",
}  # fmt: skip
# Comments and strings match first, so that nothing in them is changed.
TOKEN = re.compile(r'//.*|"(?:\\.|[^"\\])*"|\b(0x[0-9a-f]+|\d+)\b|(?<= )([-+*/%<>&|^=!]{1,2})(?= )')
ITEM = re.compile(r"^(?:pub )?(\w+) ([\w\"-]+)(?:: (\w+))?.*(?:\n(?:[ }].*)?$)*", re.MULTILINE)
FAMILY = re.compile(r' +"([\w ]+)"')
FAMILY_ROW = re.compile(r'^ +"([\w ]+)", "\w+", "\w*";\n', re.MULTILINE)
HELPERS = ("condition", "rule", "table", "extend")
NEVER_FIRES = "its guards can never hold"


def with_one_family(text: str, at: int) -> str:
    """Leaves out the families that a changed row says nothing of, as their proofs are as before."""
    row = text[text.rfind("\n", 0, at) :].split("\n")[1]
    family = FAMILY.match(row)
    wanted = re.sub("flat|global", "(flat|global)", family[1]) if family else "typed.*"
    return FAMILY_ROW.sub(lambda it: it[0] if re.fullmatch(wanted, it[1]) else "", text)


@dataclass(frozen=True)
class Mutant:
    path: Path
    span: tuple[int, int]
    new: str
    rules: tuple[str, ...]

    def text(self) -> str:
        old = self.path.read_text()
        new = old[: self.span[0]] + self.new + old[self.span[1] :]
        return with_one_family(new, self.span[0]) if self.path.stem == "merge_families" else new

    def __str__(self) -> str:
        old, (start, end) = self.path.read_text(), self.span
        line = old.count("\n", 0, start) + 1
        return f"{self.path.name}:{line}, `{self.new}` for `{old[start:end]}`"


@dataclass(frozen=True)
class Item:
    path: Path
    span: tuple[int, int]
    kind: str
    name: str
    """For a rule, that of its relation."""
    calls: frozenset[str]


def items_of(path: Path) -> Iterator[Item]:
    for it in ITEM.finditer(path.read_text()):
        calls = frozenset(re.findall(r"\b(\w+)\(", it[0]))
        if it[1] in ("rewrite", "equality"):
            calls -= {"pair"}  # There it is two dwords, and not merge's relation.
        yield Item(path, it.span(), it[1], it[3] if it[1] == "rule" else it[2], calls)


def all_mutants() -> Iterator[Mutant]:
    """Changes in rewrites and equalities, and in what they use of such files and of merge."""
    items = [it for path in sorted((ROOT / "rules").glob("*.rules")) for it in items_of(path)]
    claims = [it for it in items if it.kind in ("rewrite", "equality")]
    files = {it.path for it in claims} | set((ROOT / "rules").glob("merge*.rules"))
    helpers = [it for it in items if it.path in files and it.kind in HELPERS]
    users: dict[Item, list[str]] = {}
    for claim in claims:
        reached = [claim]
        for item in reached:
            users.setdefault(item, []).append(claim.name)
            reached += [it for it in helpers if it.name in item.calls and it not in reached]
    for item, rules in users.items():
        for token in TOKEN.finditer(item.path.read_text(), *item.span):
            if token[1]:
                changes = [str(int(token[1], 0) + step) for step in (1, -1)]
            else:
                changes = [OTHER_OPERATOR[token[2]]] if token[2] in OTHER_OPERATOR else []
            yield from (Mutant(item.path, token.span(), new, tuple(rules)) for new in changes)


def unproved() -> set[str]:
    page = (ROOT / "docs/verification.md").read_text()
    section = page.partition("### What is not proved")[2].partition("\n#")[0]
    return set(re.findall(r"^\| `(\w+)`", section, re.MULTILINE))


def judge(binary: Path, mutant: Mutant) -> str:
    """A mutant that is proved is also tested, and has been missed if a run goes wrong."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / mutant.path.name
        path.write_text(mutant.text())

        def results(tool: str, rules: tuple[str, ...]) -> list[dict[str, object]]:
            command = [str(binary), "--jobs=1", "rules", tool, str(path), "--json"]
            command += [f"--only={name}" for name in rules]
            output = subprocess.run(command, capture_output=True, text=True).stdout
            return list(json.loads(output or "[]"))

        proofs = []
        for name in mutant.rules:
            proofs += results("prove", (name,))
            if not proofs:
                return "does not load"
            if proofs[-1]["verdict"] == "refuted":
                return "refuted"
        live = [it for it in proofs if NEVER_FIRES not in str(it["errors"])]
        if undecided := {it["name"] for it in live if it["verdict"] == "undecided"}:
            return "only tested" if undecided <= unproved() else "undecided"
        if not live:
            return "never fires"
        tests = results("test", tuple(str(it["name"]) for it in live))
        return "missed" if any(it.get("before") for it in tests) else "still right"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, help="use this wavelog, and build none")
    parser.add_argument("--count", type=int, default=200, metavar="N", help="a seeded sample")
    parser.add_argument("--only", default="", metavar="REGEX", help="files with such a name")
    parser.add_argument("--seed", type=int, default=1, metavar="N")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), metavar="N")
    arguments = parser.parse_args()
    binary = (arguments.binary or build_wavelog()).resolve()
    mutants = [it for it in all_mutants() if re.search(arguments.only, it.path.name)]
    random.Random(arguments.seed).shuffle(mutants)

    def verdict(mutant: Mutant) -> tuple[str, str]:
        found = judge(binary, mutant)
        print(f"{found}: {mutant}", flush=True)
        return mutant.path.stem, found

    bench = Bench(binary, [], ROOT, arguments.jobs)
    counts = Counter(bench.each("mutants", mutants[: arguments.count], verdict))
    files = sorted({file for file, _ in counts})
    rows = [[file, *(counts[file, it] for it in VERDICTS)] for file in files]
    totals = [sum(counts[file, it] for file in files) for it in VERDICTS]
    table(f"{sum(totals)} of {len(mutants)} mutants", ["", *VERDICTS], [*rows, ["all", *totals]])
    return 1 if bench.failures or totals[0] < GOAL * sum(totals[:3]) else 0


if __name__ == "__main__":
    sys.exit(main())
