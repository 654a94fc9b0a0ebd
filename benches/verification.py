"""`wavelog verify` on code that is right, and on code that is wrong."""

import json
import random
import subprocess
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import mutations
from harness import Bench, Failed, Kernel, table

# Where llc stops to show its own result for each of wavelog's stages.
LLVM_PASSES = {
    "merge": "-stop-after=si-load-store-opt",
    "schedule": "-stop-before=amdgpu-pre-ra-optimizations",
}
MUTANTS = 1000
SEED = 1
GOAL = 0.98


@dataclass(frozen=True)
class Mutant:
    kind: str
    original: Path
    edit: mutations.Edit

    def __str__(self) -> str:
        return f"{self.original.name}, {self.kind}"


def accepts(bench: Bench) -> None:
    """`verify` accepts LLVM's own merging and scheduling, and its time against llc's."""

    def row(stage: str) -> list[object]:
        def check(kernel: Kernel) -> tuple[int, int, float]:
            after = bench.file(kernel, f"{stage}.llvm.mir")
            if not after.exists():
                after.write_text(kernel.llc(kernel.path, LLVM_PASSES[stage]).stdout)
            run = bench.wavelog("verify", "--json", bench.mir(kernel, stage), after)
            functions = json.loads(run.stdout)["functions"]
            covered, blocks = (
                sum(it[key] for it in functions) for key in ("covered_blocks", "blocks")
            )
            return covered, blocks, run.seconds / kernel.llc(kernel.path).seconds

        found = bench.each(f"accepts {stage}", bench.kernels, check)
        ratios = [it[2] for it in found] or [0]
        covered = f"{sum(it[0] for it in found):,} of {sum(it[1] for it in found):,}"
        accepted = f"{len(found)} of {len(bench.kernels)}"
        return [stage, accepted, covered, f"{median(ratios):.2f}", f"{max(ratios):.2f}"]

    header = ["", "accepted", "blocks run", "time of llc -O3, median", "at most"]
    table("LLVM's own passes under verify", header, [row(stage) for stage in LLVM_PASSES])


def choose_mutants(originals: Iterable[Path], count: int) -> list[Mutant]:
    """As many of each kind, spread evenly over the files that offer it, without repeats."""
    rng = random.Random(SEED)
    offers: dict[str, list[list[Mutant]]] = {kind: [] for kind in mutations.KINDS}
    for path in originals:
        kernel = mutations.Kernel(path.read_text())
        for kind, find in mutations.KINDS.items():
            edits = list(find(kernel))
            chosen = rng.sample(edits, min(len(edits), count // len(offers)))
            offers[kind].append([Mutant(kind, path, edit) for edit in chosen])
    ranked: list[tuple[int, Mutant]] = []
    for files in offers.values():
        turns = [(turn, rng.random(), it) for file in files for turn, it in enumerate(file)]
        ranked += enumerate(it for *_, it in sorted(turns, key=lambda entry: entry[:2]))
    return [it for _, it in sorted(ranked, key=lambda entry: entry[0])[:count]]


def mutants(bench: Bench) -> None:
    """How many seeded, meaning-changing edits of the kernels `verify` catches."""
    stages = [(kernel, stage) for kernel in bench.kernels for stage in LLVM_PASSES]
    chosen = choose_mutants(bench.each("llc", stages, lambda it: bench.mir(*it)), MUTANTS)

    def judge(mutant: Mutant) -> tuple[str, str]:
        kernel = mutations.Kernel(mutant.original.read_text())
        command = [str(bench.binary), "--jobs=1", "verify", str(mutant.original), "-"]
        run = subprocess.run(
            command, input=kernel.apply(mutant.edit), capture_output=True, text=True
        )
        verdict = {0: "same", 1: "different", 3: "undecided"}.get(run.returncode)
        if verdict is None:
            raise Failed(run.stderr.partition("\n")[0])
        if verdict != "different":
            print(f"{verdict}: {mutant}, {kernel.describe(mutant.edit)}", flush=True)
        return mutant.kind, verdict

    counts = Counter(bench.each("mutants", chosen, judge))
    verdicts = ("different", "undecided", "same")
    rows = [[kind, *(counts[kind, it] for it in verdicts)] for kind in mutations.KINDS]
    totals = [sum(counts[kind, it] for kind in mutations.KINDS) for it in verdicts]
    table("Mutants under verify", ["", *verdicts], [*rows, ["all", *totals]])
    if totals[0] < GOAL * len(chosen):
        bench.failures += 1
        print(f"FAILED mutants: fewer than {GOAL:.0%} were caught")
