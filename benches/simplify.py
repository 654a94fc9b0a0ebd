"""What `simplify` gains as a whole and rule by rule, and what it takes."""

import re
from collections import Counter, defaultdict
from functools import cache
from math import ceil
from statistics import geometric_mean

from harness import ROOT, Bench, Kernel, Measure, table
from shapes import branching_kernel, polynomial, row_copy

RULE_FILES = [ROOT / "rules/simplify.rules", ROOT / "rules/simplify_addresses.rules"]
MANY_BLOCKS = 500
GENERATED_BLOCKS = 1200
GENERATED = {"polynomials": polynomial, "addresses": row_copy}
# Leaving a rule out takes a run of llc, so a common rule is measured on an even spread of kernels.
MOST_KERNELS_OF_A_RULE = 40


def simplify(bench: Bench) -> None:
    """Simulated time and spills after `compile`, with `simplify` and without."""

    def both(kernel: Kernel) -> tuple[Kernel, Measure, Measure]:
        def compiled(*options: str) -> Measure:
            done = bench.wavelog("compile", kernel.path, kernel.launch, *options)
            return bench.measure(kernel, done.stdout)

        return kernel, compiled(*(f"--disable={path.stem}" for path in RULE_FILES)), compiled()

    results = bench.each("compile", bench.kernels, both)
    parts = {it.suite: [row for row in results if row[0].suite == it.suite] for it, _, _ in results}

    def row(name: str, chosen: list[tuple[Kernel, Measure, Measure]]) -> list[object]:
        ratios = [new.time / old.time for _, old, new in chosen]
        return [
            name,
            len(chosen),
            f"{geometric_mean(ratios or [1]):.3f}",
            sum(ratio < 0.99 for ratio in ratios),
            sum(ratio > 1.01 for ratio in ratios),
            sum(old.spills for _, old, _ in chosen),
            sum(new.spills for _, _, new in chosen),
        ]

    table(
        "compile with simplify, against compile without",
        ["", "kernels", "time", "1% faster", "1% slower", "spills without", "spills with"],
        (row(*part) for part in [*sorted(parts.items()), ("all", results)]),
    )


def identities(bench: Bench) -> None:
    """How often each rule of `simplify` fires, and the time that is lost without it."""
    text = "".join(path.read_text() for path in RULE_FILES)
    names = re.findall(r"^rewrite (\w+)", text, re.M)

    def fired(kernel: Kernel) -> tuple[Kernel, Counter[str]]:
        merged = bench.file(kernel, "merged.mir")
        bench.wavelog("run", bench.mir(kernel, "merge"), "--passes=merge", "-o", merged)
        remarks = bench.wavelog("run", merged, "--passes=simplify", "--remarks").stderr
        chains = re.findall(r"^remark: ([\w ]+) rewrote ", remarks, re.M)
        return kernel, Counter(name for chain in chains for name in chain.split(" then "))

    counts = dict(bench.each("counting", bench.kernels, fired))
    users = {name: [it for it in counts if counts[it][name]] for name in names}
    tried: dict[Kernel, list[str]] = defaultdict(list)
    for name, kernels in users.items():
        for kernel in kernels[:: ceil(len(kernels) / MOST_KERNELS_OF_A_RULE) or 1]:
            tried[kernel].append(name)

    def losses(kernel: Kernel) -> dict[str, float]:
        @cache
        def time(mir: str) -> float:
            path = bench.file(kernel, "simplified.mir")
            path.write_text(mir)
            assembly = kernel.llc(path, "-start-after=si-load-store-opt").stdout
            return bench.measure(kernel, assembly).time

        command = ("run", bench.file(kernel, "merged.mir"), "--passes=simplify")
        whole = bench.wavelog(*command).stdout

        def loss(name: str) -> float:
            without = bench.wavelog(*command, f"--disable={name}").stdout
            return 1 if without == whole else time(without) / time(whole)

        return {name: loss(name) for name in tried[kernel]}

    results = bench.each("leaving out", list(tried), losses)

    def row(name: str) -> list[object]:
        ratios = [it[name] for it in results if name in it] or [1]
        shares = (f"{it - 1:+.1%}" for it in (geometric_mean(ratios), max(ratios)))
        return [f"`{name}`", len(users[name]), sum(it[name] for it in counts.values()), *shares]

    table(
        "The rules of simplify, on the kernels where each fires",
        ["rule", "kernels", "instructions", "time without it", "at most"],
        map(row, sorted(names, key=lambda name: -len(users[name]))),
    )


def generated(bench: Bench, name: str) -> Kernel:
    path = bench.scratch / "gfx1100" / "generated" / f"{name.replace(' ', '_')}.ll"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(branching_kernel(GENERATED_BLOCKS, GENERATED[name]))
    return Kernel(path)


def rewriting(bench: Bench) -> None:
    """CPU time of `merge` and `simplify` together, as a share of `llc -O3`'s."""

    def one(kernel: Kernel) -> tuple[int, float, float]:
        path = bench.mir(kernel, "merge")
        ours = bench.wavelog("run", path, "--passes=merge,simplify").seconds
        return path.read_text().count("\n  bb."), ours, kernel.llc(kernel.path).seconds

    results = bench.each("merge and simplify", bench.kernels, one)
    parts = {
        "all": results,
        f"over {MANY_BLOCKS} blocks": [it for it in results if it[0] > MANY_BLOCKS],
    }
    for name in GENERATED:
        title = f"{GENERATED_BLOCKS:,} generated blocks of {name}"
        parts[title] = bench.each(title, [generated(bench, name)], one)
    table(
        "run --passes=merge,simplify, against llc -O3",
        ["", "kernels", "takes", "goal"],
        (
            [name, len(rows), f"{sum(it[1] for it in rows) / sum(it[2] for it in rows):.3f}", 0.3]
            for name, rows in parts.items()
            if rows
        ),
    )
