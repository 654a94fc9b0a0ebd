"""How good the finished kernels are: wavelog beside llc and LLVM's other schedulers."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from statistics import geometric_mean

from harness import Bench, Failed, Kernel, table
from yardstick import MEMORY, Measure, measure

STRATEGIES = (
    "max-ilp",
    "max-memory-clause",
    "iterative-ilp",
    "iterative-minreg",
    "iterative-maxocc",
)
TIME_TOLERANCE = 1.02
ALLOCATION = re.compile(
    r"next_free|accum_offset|reserve_(vcc|flat)|private_segment(_fixed| |_wave)|inst_pref"
    r"|[avs]gpr_(spill_)?count:"
)
MIR_OPCODE = re.compile(r"^    (?:.*? = )?(?:[a-z-]+ )*([A-Z]\w+)", re.M)


@dataclass(frozen=True)
class Result:
    """`best_of_llvm` is only tried on a register-limited kernel."""

    kernel: str
    suite: str
    limited: bool
    llc: Measure
    best_of_llvm: Measure
    wavelog: Measure
    fallback: str | None
    warnings: list[str]
    llc_seconds: float
    wavelog_seconds: float


def no_worse(new: Measure, old: Measure) -> bool:
    return (
        new.occupancy >= old.occupancy
        and new.spills <= old.spills
        and new.time <= old.time * TIME_TOLERANCE
    )


def launch_settings(assembly: str) -> list[str]:
    """The kernel descriptor and the metadata, without what follows from allocation."""
    descriptor = re.findall(r"^\t\t\.amdhsa_.*", assembly, re.M)
    metadata = assembly.partition("\t.amdgpu_metadata")[2].splitlines()
    return [line for line in descriptor + metadata if not ALLOCATION.search(line)]


def best_of_llvm(kernel: Kernel, plain: Measure) -> Measure:
    tried = [plain]
    for strategy in STRATEGIES:
        with suppress(Failed):  # Some strategies crash on some kernels.
            flag = f"-amdgpu-sched-strategy={strategy}"
            tried.append(measure(kernel.llc(kernel.path, flag).stdout))
    allowed = (result for result in tried if no_worse(result, plain))
    return min(allowed, key=lambda result: (result.spills, -result.occupancy, result.time))


def compile_both_ways(bench: Bench, kernel: Kernel) -> Result:
    plain = kernel.llc(kernel.path)
    theirs = measure(plain.stdout)
    output = bench.file(kernel, "s")
    compiled = bench.wavelog("compile", kernel.path, "-o", output, "--json")
    assembly = output.read_text()
    ours = theirs if assembly == plain.stdout else measure(assembly)
    if not no_worse(ours, theirs):
        raise Failed(f"worse than llc: {ours} against {theirs}")
    if launch_settings(assembly) != launch_settings(plain.stdout):
        raise Failed("the descriptor or the metadata differs from llc's")
    ceiling = re.findall(r"^  occupancy: +(\d+)", bench.mir(kernel, "schedule").read_text(), re.M)
    limited = theirs.spills > 0 or theirs.occupancy < int(ceiling[0])
    return Result(
        kernel=str(kernel),
        suite=kernel.suite,
        limited=limited,
        llc=theirs,
        best_of_llvm=best_of_llvm(kernel, theirs) if limited else theirs,
        wavelog=ours,
        fallback=json.loads(compiled.stdout)["functions"][0]["fallback"],
        warnings=re.findall(r"^warning: (.*)", compiled.stderr, re.M),
        llc_seconds=plain.seconds,
        wavelog_seconds=compiled.seconds,
    )


def figures(results: list[Result], pick: Callable[[Result], Measure]) -> tuple[int, int, str]:
    """Kernels that gain a wave, spilled VGPRs, and estimated time against llc's."""
    ratios = [pick(result).time / result.llc.time for result in results]
    return (
        sum(pick(result).occupancy > result.llc.occupancy for result in results),
        sum(pick(result).spills for result in results),
        f"{geometric_mean(ratios):.3f}" if ratios else "-",
    )


def quality(bench: Bench) -> None:
    """Waves, spills and estimated time after `compile`, and what it costs to run."""
    results = bench.each("compile", bench.kernels, lambda it: compile_both_ways(bench, it))
    bench.rows["quality"] = [asdict(result) for result in results]
    if not results:
        return
    limited = [result for result in results if result.limited]
    contenders: dict[str, Callable[[Result], Measure]] = {
        "llc -O3": lambda result: result.llc,
        "best of LLVM's five strategies": lambda result: result.best_of_llvm,
        "wavelog": lambda result: result.wavelog,
    }
    table(
        f"The {len(limited)} register-limited kernels of {len(results)}",
        ["", "gain a wave", "spilled VGPRs", "estimated time"],
        ([name, *figures(limited, pick)] for name, pick in contenders.items()),
    )

    suites = {
        name: [it for it in results if it.suite == name]
        for name in sorted({it.suite for it in results})
    }
    suites["all"] = results

    def limited_row(name: str) -> list[object]:
        chosen = [result for result in suites[name] if result.limited]
        columns = zip(*(figures(chosen, pick) for pick in contenders.values()), strict=True)
        return [name, len(chosen), *(" / ".join(map(str, column)) for column in columns)]

    table(
        "The register-limited kernels by suite, as llc / best of LLVM / wavelog",
        ["suite", "kernels", "gain a wave", "spilled VGPRs", "estimated time"],
        map(limited_row, suites),
    )

    def overall_row(name: str) -> list[object]:
        chosen = suites[name]
        cost = sum(it.wavelog_seconds for it in chosen) / sum(it.llc_seconds for it in chosen)
        own = sum(result.fallback is None for result in chosen)
        return [name, len(chosen), own, figures(chosen, contenders["wavelog"])[2], f"{cost:.2f}"]

    table(
        "Every kernel, against llc",
        ["suite", "kernels", "wavelog's own result", "estimated time", "CPU time of compile"],
        map(overall_row, suites),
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
