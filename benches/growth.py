"""How time and memory grow with the input."""

import sys
from collections.abc import Callable
from itertools import product
from pathlib import Path
from statistics import mean, median

from harness import Bench, run, table
from shapes import one_base, switch, synthetic, with_indexing

GROWTH = 10
GOAL = 15
MOST_MEGABYTES = 1024
# One short run can be a third off, and the machine's pace drifts. So each run of the large input
# is held against the small runs on both sides of it, and the middle one of those ratios counts.
ROUNDS = 3
SMALL_RUNS = 2

# The smaller size of each shape, and its MIR for a size.
SHAPES: dict[str, tuple[int, Callable[[int], str]]] = {
    "instructions": (10_000, lambda size: synthetic(functions=1, blocks=1, groups=size // 5)),
    "blocks": (1_000, lambda size: synthetic(functions=1, blocks=size, groups=2)),
    "functions": (100, lambda size: synthetic(functions=size, blocks=2, groups=10)),
    "blocks, 100 live": (1_000, lambda size: synthetic(1, blocks=size, groups=1, live=100)),
    "blocks of a switch": (1_000, switch),
    "global loads": (410, lambda size: one_base("GLOBAL_LOAD_DWORD", "%p", 1, size)),
    "LDS reads": (410, lambda size: one_base("DS_READ_B32_gfx9", "%p.sub0", 3, size)),
}
COMMANDS = {
    "none": "run IN --passes=none",
    "sgpr-ranges": "run IN --passes=sgpr-ranges",
    "indirect": "run SELECTED --passes=indirect",
    "merge": "run IN --passes=merge",
    "merge, simplify": "run IN --passes=merge,simplify",
    "schedule": "run IN --passes=schedule",
    "schedule, by blocks": "run IN --passes=schedule --strategy=blocks",
    "pressure": "pressure IN --json",
    "verify": "verify IN MERGED",
    "explain": "explain IN --lines=11,12",
    "indirect, by loops": "run LOOPED --passes=indirect",
}
CASES = [
    *product(["instructions", "blocks", "functions"], list(COMMANDS)[:-1]),
    *product(["blocks, 100 live"], ["merge", "merge, simplify", "schedule", "pressure"]),
    *product(["blocks of a switch"], ["merge", "verify"]),
    ("blocks", "indirect, by loops"),
    *product(["global loads", "LDS reads"], ["merge"]),
]
# A child's peak memory starts at its parent's, so a small, new process has to be the parent.
MEASURER = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], {}, file_actions=quiet), 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def measure(bench: Bench, command: str, shape: str, size: int) -> tuple[float, float]:
    """CPU seconds and peak megabytes of one run."""
    make = SHAPES[shape][1]

    def file(word: str) -> str | Path:
        path = bench.scratch / f"growth-{shape}-{size}-{word}.mir"
        makers: dict[str, Callable[[], str]] = {
            "IN": lambda: make(size),
            "SELECTED": lambda: with_indexing(make(size), elements=2),
            "LOOPED": lambda: with_indexing(make(size), elements=32),
            "MERGED": lambda: bench.wavelog("run", file("IN"), "--cpu=gfx900").stdout,
        }
        if word in makers and not path.exists():
            path.write_text(makers[word]())
        return path if word in makers else word

    words = [*map(file, command.split()), "--jobs=1"]
    words += [] if shape.endswith(("loads", "reads")) else ["--cpu=gfx900"]
    seconds, peak = run(sys.executable, "-Sc", MEASURER, bench.binary, *words).stdout.split()
    return float(seconds), float(peak)


def growth(bench: Bench) -> None:
    """What ten times the instructions, blocks or functions costs in time and memory."""

    def row(case: tuple[str, str]) -> list[object]:
        shape, name = case
        size = SHAPES[shape][0]

        def runs(count: int, size: int) -> list[tuple[float, float]]:
            return [measure(bench, COMMANDS[name], shape, size) for _ in range(count)]

        small, large = [runs(SMALL_RUNS, size)], []
        for _ in range(ROUNDS):
            large += runs(1, size * GROWTH)
            small.append(runs(SMALL_RUNS, size))
        ratios = [
            seconds / mean(it[0] for it in small[at] + small[at + 1])
            for at, (seconds, _) in enumerate(large)
        ]
        peak = max(it[1] for it in large)
        times, more = median(ratios), peak / max(it[1] for it in small[0])
        title = f"{name}: {size * GROWTH:,} {shape}"
        if max(times, more) > GOAL or peak > MOST_MEGABYTES:
            title += " (over the goal)"
        time = [f"{median(it[0] for it in large):.2f}", f"{times:.1f}"]
        return [title, *time, f"{min(ratios):.1f}-{max(ratios):.1f}", f"{peak:.0f}", f"{more:.1f}"]

    # The cases share their input files, and would disturb each other's times.
    rows = bench.each("growth", CASES, row, jobs=1)
    header = ["", "seconds", "times", "range", "megabytes", "times"]
    table(f"Growth, against an input {GROWTH} times smaller (goal: {GOAL})", header, rows)
