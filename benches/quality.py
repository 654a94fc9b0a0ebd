"""How good the finished kernels are: wavelog beside llc and LLVM's other schedulers."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import combinations
from statistics import geometric_mean

from harness import Bench, Failed, Kernel, Measure, table

STRATEGIES = (
    "max-ilp",
    "max-memory-clause",
    "iterative-ilp",
    "iterative-minreg",
    "iterative-maxocc",
)
# Two candidates are taken to differ in time if they are this far apart.
DISTINCT = 1.02
ALLOCATION = re.compile(
    r"next_free|accum_offset|reserve_(vcc|flat)|private_segment(_fixed| |_wave)|inst_pref"
    r"|[avs]gpr_(spill_)?count:"
)
MEMORY = re.compile(r"(ds|global|flat|buffer|tbuffer|image|scratch)_|s_(buffer_)?load")
MIR_OPCODE = re.compile(r"^    (?:.*? = )?(?:[a-z-]+ )*([A-Z]\w+)", re.M)


@dataclass(frozen=True)
class Result:
    """`candidates` has the estimated and the simulated time of each schedule that was finished."""

    kernel: str
    suite: str
    is_held_out: bool
    llc: Measure
    best_of_llvm: Measure
    wavelog: Measure
    candidates: list[tuple[float, float]]
    fallback: str | None
    warnings: list[str]
    llc_seconds: float
    wavelog_seconds: float


def no_worse(new: Measure, old: Measure) -> bool:
    return (
        new.time_hit <= old.time_hit and new.time_miss <= old.time_miss and new.spills <= old.spills
    )


def launch_settings(assembly: str) -> list[str]:
    """The kernel descriptor and the metadata, without what follows from allocation."""
    descriptor = re.findall(r"^\t\t\.amdhsa_.*", assembly, re.M)
    metadata = assembly.partition("\t.amdgpu_metadata")[2].splitlines()
    return [line for line in descriptor + metadata if not ALLOCATION.search(line)]


def best_of_llvm(bench: Bench, kernel: Kernel, plain: Measure) -> Measure:
    """The best of LLVM's strategies, by the rule that `compile` holds itself to."""
    tried = [plain]
    for strategy in STRATEGIES:
        with suppress(Failed):  # Some strategies crash on some kernels.
            flag = f"-amdgpu-sched-strategy={strategy}"
            tried.append(bench.measure(kernel, kernel.llc(kernel.path, flag).stdout))
    allowed = (result for result in tried if no_worse(result, plain))
    return min(allowed, key=lambda result: (result.time, result.spills))


def compile_both_ways(bench: Bench, kernel: Kernel) -> Result:
    plain = kernel.llc(kernel.path)
    output = bench.file(kernel, "s")
    compiled = bench.wavelog("compile", kernel.path, kernel.launch, "-o", output, "--json")
    assembly = output.read_text()
    theirs, ours = bench.measure(kernel, plain.stdout), bench.measure(kernel, assembly)
    verdict = json.loads(compiled.stdout)["functions"][0]
    if not no_worse(ours, theirs) and not verdict["repaired"]:
        raise Failed(f"worse than llc: {ours} against {theirs}")
    if launch_settings(assembly) != launch_settings(plain.stdout):
        raise Failed("the descriptor or the metadata differs from llc's")
    return Result(
        kernel=str(kernel),
        suite=kernel.suite,
        is_held_out=kernel.is_held_out,
        llc=theirs,
        best_of_llvm=best_of_llvm(bench, kernel, theirs),
        wavelog=ours,
        candidates=[(it["estimate"], it["time"]) for it in verdict["candidates"]],
        fallback=verdict["fallback"],
        warnings=re.findall(r"^warning: (.*)", compiled.stderr, re.M),
        llc_seconds=plain.seconds,
        wavelog_seconds=compiled.seconds,
    )


def figures(results: list[Result], pick: Callable[[Result], Measure]) -> list[object]:
    """Time on a hit and on a miss, kernels that gain and lose resident waves, and spills."""
    pairs = [(pick(result), result.llc) for result in results]
    return [
        f"{geometric_mean(new.time_hit / old.time_hit for new, old in pairs):.3f}",
        f"{geometric_mean(new.time_miss / old.time_miss for new, old in pairs):.3f}",
        sum(new.occupancy > old.occupancy for new, old in pairs),
        sum(new.occupancy < old.occupancy for new, old in pairs),
        sum(new.spills for new, _ in pairs),
    ]


def ranking(results: list[Result]) -> list[object]:
    """Pairs of one kernel's candidates that differ in simulated time, by the estimate's view."""
    pairs = [
        (fast[0], slow[0])
        for result in results
        for fast, slow in combinations(sorted(result.candidates, key=lambda it: it[1]), 2)
        if slow[1] > fast[1] * DISTINCT
    ]
    errors = sorted(abs(guess / time - 1) for it in results for guess, time in it.candidates)
    return [
        sum(fast < slow for fast, slow in pairs),
        sum(fast > slow for fast, slow in pairs),
        sum(fast == slow for fast, slow in pairs),
        f"{errors[len(errors) // 2]:.1%}" if errors else "-",
    ]


def quality(bench: Bench) -> None:
    """Simulated time, resident waves and spills after `compile`, and what it costs to run."""
    results = bench.each("compile", bench.kernels, lambda it: compile_both_ways(bench, it))
    bench.rows["quality"] = [asdict(result) for result in results]
    if not results:
        return
    columns = ["time, hit", "time, miss", "gain waves", "lose waves", "spilled VGPRs"]
    contenders: dict[str, Callable[[Result], Measure]] = {
        "llc -O3": lambda result: result.llc,
        "best of LLVM's strategies": lambda result: result.best_of_llvm,
        "wavelog": lambda result: result.wavelog,
    }
    table(
        f"All {len(results)} kernels, against llc",
        ["", *columns],
        ([name, *figures(results, pick)] for name, pick in contenders.items()),
    )

    suites = sorted({it.suite for it in results})
    parts = {
        "tuned on": [it for it in results if not it.is_held_out],
        "held out": [it for it in results if it.is_held_out],
        "all": results,
    }
    parts = {name: chosen for name, chosen in parts.items() if chosen}

    def row(name: str, chosen: list[Result]) -> list[object]:
        cost = sum(it.wavelog_seconds for it in chosen) / sum(it.llc_seconds for it in chosen)
        own = sum(result.fallback is None for result in chosen)
        return [name, len(chosen), own, *figures(chosen, contenders["wavelog"]), f"{cost:.2f}"]

    by_suite = {name: [it for it in results if it.suite == name] for name in suites}
    table(
        "wavelog, by part of the corpus",
        ["", "kernels", "own result", *columns, "CPU time"],
        (row(name, chosen) for name, chosen in (by_suite | parts).items()),
    )
    table(
        "The fast estimate against the simulator, on pairs of candidates",
        ["", "same order", "other order", "tied", "median error"],
        ([name, *ranking(chosen)] for name, chosen in parts.items()),
    )
    for result in results:
        for warning in result.warnings:
            print(f"warning on {result.kernel}: {warning}")


def memory_instructions(mir: str) -> int:
    opcodes = MIR_OPCODE.findall(mir.partition("\nbody:")[2])
    return sum(bool(MEMORY.match(opcode.lower())) for opcode in opcodes)


def merging(bench: Bench) -> None:
    """Memory instructions removed by `merge --objective instructions` and by LLVM's pass."""

    def removed(kernel: Kernel, flag: str) -> tuple[int, int]:
        path = bench.file(kernel, "unmerged.mir")
        path.write_text(kernel.llc(kernel.path, flag, "-stop-before=si-load-store-opt").stdout)
        theirs = kernel.llc(kernel.path, flag, "-stop-after=si-load-store-opt").stdout
        ours = bench.wavelog("run", path, "--passes=merge", "--objective=instructions").stdout
        before = memory_instructions(path.read_text())
        return before - memory_instructions(theirs), before - memory_instructions(ours)

    def row(vectoriser: str) -> list[object]:
        flag = f"-amdgpu-load-store-vectorizer={vectoriser}"
        pairs = bench.each("merge", bench.kernels, lambda kernel: removed(kernel, flag))
        theirs, ours = sum(pair[0] for pair in pairs), sum(pair[1] for pair in pairs)
        return [flag, theirs, ours, sum(ours < theirs for theirs, ours in pairs)]

    table(
        "Memory instructions removed",
        ["", "si-load-store-opt", "wavelog", "kernels where wavelog removes fewer"],
        [row("true"), row("false")],
    )
