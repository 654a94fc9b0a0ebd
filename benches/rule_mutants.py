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
VERDICTS = ("refuted", "undecided", "missed", "still right", "never fires", "does not load")
OTHER_OPERATOR = {
    "+": "-", "-": "+", "*": "+", "/": "*", "%": "/", "<<": ">>", ">>": "<<", "&": "|", "|": "&",
    "^": "|", "<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "==",
}  # fmt: skip
# Comments and strings match first, so that nothing in them is changed.
TOKEN = re.compile(r'//.*|"(?:\\.|[^"\\])*"|\b(0x[0-9a-f]+|\d+)\b|(?<= )([-+*/%<>&|^=!]{1,2})(?= )')
ITEM = re.compile(r"^(?:pub )?(\w+) ([\w\"-]+)(?:: (\w+))?.*(?:\n(?:[ }].*)?$)*", re.MULTILINE)
NEVER_FIRES = "its guards can never hold"


@dataclass(frozen=True)
class Mutant:
    path: Path
    span: tuple[int, int]
    new: str
    rules: tuple[str, ...]

    def text(self) -> str:
        old = self.path.read_text()
        return old[: self.span[0]] + self.new + old[self.span[1] :]

    def __str__(self) -> str:
        old, (start, end) = self.path.read_text(), self.span
        line = old.count("\n", 0, start) + 1
        return f"{self.path.name}:{line}, `{self.new}` for `{old[start:end]}`"


def mutants_of(path: Path, skipped: set[str]) -> Iterator[Mutant]:
    """Changes in a file's rewrites and equalities, and in the conditions and rules they use."""
    text = path.read_text()
    items = list(ITEM.finditer(text))
    helpers = [it for it in items if it[1] in ("condition", "rule")]
    users: dict[re.Match[str], list[str]] = {}
    for claim in items:
        if claim[1] not in ("rewrite", "equality") or claim[2] in skipped:
            continue
        reached = [claim]
        for item in reached:
            users.setdefault(item, []).append(claim[2])
            called = set(re.findall(r"\b(\w+)\(", item[0]))
            reached += [it for it in helpers if (it[3] or it[2]) in called and it not in reached]
    for item, rules in users.items():
        for token in TOKEN.finditer(text, *item.span()):
            if token[1]:
                changes = [str(int(token[1], 0) + step) for step in (1, -1)]
            else:
                changes = [OTHER_OPERATOR[token[2]]] if token[2] in OTHER_OPERATOR else []
            yield from (Mutant(path, token.span(), new, tuple(rules)) for new in changes)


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
        if any(it["verdict"] == "undecided" for it in live):
            return "undecided"
        if not live:
            return "never fires"
        tests = results("test", tuple(str(it["name"]) for it in live))
        return "missed" if any(it.get("before") for it in tests) else "still right"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, help="use this wavelog, and build none")
    parser.add_argument("--count", type=int, default=200, metavar="N", help="a seeded sample")
    parser.add_argument("--only", default="", metavar="TEXT", help="files with this in their name")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), metavar="N")
    arguments = parser.parse_args()
    binary = (arguments.binary or build_wavelog()).resolve()
    paths = sorted((ROOT / "rules").glob(f"*{arguments.only}*.rules"))
    mutants = [it for path in paths for it in mutants_of(path, unproved())]
    random.Random(1).shuffle(mutants)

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
