"""What `simplify` gains as a whole and rule by rule, and what it takes."""

import re
from collections import Counter, defaultdict
from statistics import geometric_mean

from harness import ROOT, Bench, Kernel, Measure, table

RULE_FILES = sorted(ROOT.glob("rules/simplify*.rules"))
MANY_BLOCKS = 1000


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

    def one(kernel: Kernel) -> dict[str, tuple[int, float]]:
        merged, output = bench.file(kernel, "merged.mir"), bench.file(kernel, "simplified.mir")
        bench.wavelog("run", bench.mir(kernel, "merge"), "--passes=merge", "-o", merged)
        command = ("run", merged, "--passes=simplify", "-o", output)
        times: dict[str, float] = {}

        def time(*options: str) -> float:
            bench.wavelog(*command, *options)
            if (mir := output.read_text()) not in times:
                assembly = kernel.llc(output, "-start-after=si-load-store-opt").stdout
                times[mir] = bench.measure(kernel, assembly).time
            return times[mir]

        remarks = bench.wavelog(*command, "--remarks").stderr
        chains = re.findall(r"^remark: ([\w ]+) rewrote ", remarks, re.M)
        fired = Counter(name for chain in chains for name in chain.split(" then "))
        whole = time() if fired else 1
        return {name: (count, time(f"--disable={name}") / whole) for name, count in fired.items()}

    uses: dict[str, list[tuple[int, float]]] = defaultdict(list)
    for found in bench.each("rules", bench.kernels, one):
        for name, use in found.items():
            uses[name].append(use)

    def row(name: str) -> list[object]:
        ratios = [ratio for _, ratio in uses[name]] or [1]
        losses = (f"{it - 1:+.1%}" for it in (geometric_mean(ratios), max(ratios)))
        return [f"`{name}`", len(uses[name]), sum(count for count, _ in uses[name]), *losses]

    table(
        "The rules of simplify, on the kernels where each fires",
        ["rule", "kernels", "instructions", "time without it", "at most"],
        map(row, sorted(names, key=lambda name: -len(uses[name]))),
    )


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
    table(
        "run --passes=merge,simplify, against llc -O3",
        ["", "kernels", "takes", "goal"],
        (
            [name, len(rows), f"{sum(it[1] for it in rows) / sum(it[2] for it in rows):.3f}", 0.3]
            for name, rows in parts.items()
            if rows
        ),
    )
