"""CPU time against llc's in the same run, and how time and memory grow with the input."""

import re
import sys
from collections.abc import Callable
from itertools import product
from pathlib import Path
from statistics import median

from harness import ROOT, Bench, Kernel, run, table

# wavelog's arguments, the stage of the input, the llc pass that does the same job, and the goal.
RIVALS = (
    ("run --passes=none", "schedule", "none", 0.1),
    ("pressure --json", "schedule", "amdgpu-print-rp", 0.2),
    ("run --passes=merge", "merge", "si-load-store-opt", 0.5),
)
SMALL = {"instructions": 10_000, "blocks": 1_000, "functions": 100}
ONE_BASE = {"global loads": 410, "LDS reads": 410}
GROWTH = 10
REPEATS = 21
INPUTS = ("IN", "INDEXED", "MERGED")
# A child's peak memory starts at its parent's, so a small, new process has to be the parent.
MEASURER = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], {}, file_actions=quiet), 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def speed(bench: Bench) -> None:
    """Each command's CPU time over the corpus as a share of llc's, and start-up time."""

    def race(ours: str, stage: str, theirs: str, goal: float) -> list[object]:
        def both(kernel: Kernel) -> tuple[float, float]:
            path = bench.readable_mir(kernel, stage)
            rival = kernel.llc(path, f"-run-pass={theirs}")
            return bench.wavelog(*ours.split(), path).seconds, rival.seconds

        pairs = bench.each(ours, bench.kernels, both)
        ratio = sum(pair[0] for pair in pairs) / sum(pair[1] for pair in pairs) if pairs else 0
        return [ours, f"{ratio:.3f}", goal, f"llc -run-pass={theirs}"]

    def verifying(kernel: Kernel) -> float:
        before, after = bench.mir(kernel, "schedule"), bench.file(kernel, "out.mir")
        bench.wavelog("run", before, "--passes=schedule", "--effort=0", "-o", after)
        return bench.wavelog("verify", before, after).seconds / kernel.llc(kernel.path).seconds

    rows = [race(*rival) for rival in RIVALS]
    ratios = bench.each("verify", bench.kernels, verifying)
    rows.append(["verify (median)", f"{median(ratios or [0]):.3f}", 1, "llc -O3"])
    table("CPU time", ["wavelog", "takes", "goal", "of"], rows)

    def typical(arguments: tuple[str | Path, ...]) -> list[object]:
        seconds = median(bench.wavelog(*arguments).seconds for _ in range(REPEATS))
        shown = (it.name if isinstance(it, Path) else it for it in arguments)
        return [" ".join(shown), f"{1000 * seconds:.1f}"]

    tiny = bench.scratch / "tiny.mir"
    tiny.write_text(synthetic(functions=1, blocks=1, groups=1))
    commands: list[tuple[str | Path, ...]] = [
        ("run", tiny, "--cpu=gfx900", f"--passes={name}") for name in ("none", "merge")
    ]
    commands += [("rules", "test", path) for path in sorted(ROOT.glob("examples/**/*.rules"))]
    table("Start-up", ["wavelog", "milliseconds"], bench.each("start-up", commands, typical))


def synthetic(functions: int, blocks: int, groups: int) -> str:
    """SSA functions made of groups of five: a new base, two adjacent loads, a sum and a store.

    A branch can skip every other block.
    """
    lines = [
        "  bb.0:",
        "    liveins: $vgpr0, $vgpr1_vgpr2, $sgpr0",
        "    %choice:sgpr_32 = COPY $sgpr0",
    ]
    lines += ["    %0:vgpr_32 = COPY $vgpr0", "    %1:vreg_64 = COPY $vgpr1_vgpr2"]
    for block in range(blocks):
        if block:
            if block % 2 and block + 1 < blocks:
                lines += [
                    f"    S_BITCMP1_B32 %choice, {block % 32}, implicit-def $scc",
                    f"    S_CBRANCH_SCC1 %bb.{block + 1}, implicit $scc",
                ]
            lines += [f"    S_BRANCH %bb.{block}", f"  bb.{block}:"]
        for group in range(block * groups, (block + 1) * groups):
            base, low, high, total = (f"%{2 + 4 * group + step}" for step in range(4))
            lines += [
                f"    {base}:vgpr_32 = V_XOR_B32_e32 {group}, %0, implicit $exec",
                *(
                    f"    {value}:vgpr_32 = DS_READ_B32_gfx9 {base}, {offset}, 0, implicit $exec"
                    " :: (load (s32), addrspace 3)"
                    for value, offset in [(low, 0), (high, 4)]
                ),
                f"    {total}:vgpr_32 = V_ADD_U32_e32 {low}, {high}, implicit $exec",
                f"    GLOBAL_STORE_DWORD %1, {total}, 0, 0, implicit $exec"
                " :: (store (s32), addrspace 1)",
            ]
    body = "\n".join([*lines, "    S_ENDPGM 0"])
    return "".join(
        f"---\nname: f{index}\ntracksRegLiveness: true\nbody: |\n{body}\n...\n"
        for index in range(functions)
    )


def one_base(opcode: str, base: str, space: int, count: int) -> str:
    """One block that loads consecutive dwords from one base, and adds them up."""
    lines = ["%p:vreg_64 = COPY $vgpr0_vgpr1", "%sum0:vgpr_32 = COPY $vgpr2"]
    for at in range(count):
        lines += [
            f"%got{at}:vgpr_32 = {opcode} {base}, {4 * at}, 0, implicit $exec"
            f" :: (load (s32), addrspace {space})",
            f"%sum{at + 1}:vgpr_32 = V_ADD_U32_e32 %sum{at}, %got{at}, implicit $exec",
        ]
    body = "".join(f"    {line}\n" for line in [*lines, f"S_ENDPGM 0, implicit %sum{count}"])
    ir = '--- |\n  define void @f() "target-cpu"="gfx1201" {\n    ret void\n  }\n...\n'
    return f"{ir}---\nname: f\nbody: |\n  bb.0:\n{body}...\n"


def with_indexing(mir: str) -> str:
    """Turns each group's base into an element of a vector, chosen by a per-lane index."""
    implicit = "implicit-def $m0, implicit-def $exec, implicit-def $scc"
    return re.sub(r"V_XOR_B32_e32 \d+, %0", f"SI_INDIRECT_SRC_V2 %1, %0, 0, {implicit}", mir)


def growth(bench: Bench) -> None:
    """What ten times the instructions, blocks or functions costs in time and memory."""
    shapes: dict[str, Callable[[int], str]] = {
        "instructions": lambda size: synthetic(functions=1, blocks=1, groups=size // 5),
        "blocks": lambda size: synthetic(functions=1, blocks=size, groups=2),
        "functions": lambda size: synthetic(functions=size, blocks=2, groups=10),
        "global loads": lambda size: one_base("GLOBAL_LOAD_DWORD", "%p", 1, size),
        "LDS reads": lambda size: one_base("DS_READ_B32_gfx9", "%p.sub0", 3, size),
    }
    sizes = SMALL | ONE_BASE
    commands = {
        **{name: f"run IN --passes={name}" for name in ("none", "sgpr-ranges")},
        "indirect": "run INDEXED --passes=indirect",
        "merge": "run IN --passes=merge",
        "schedule": "run IN --passes=schedule",
        "schedule, by blocks": "run IN --passes=schedule --strategy=blocks",
        "pressure": "pressure IN --json",
        "verify": "verify IN MERGED",
        "explain": "explain IN --lines=11,12",
    }

    def measure(command: str, shape: str, size: int) -> tuple[float, float]:
        """CPU seconds and peak megabytes."""
        files = {name: bench.scratch / f"{shape}-{size}-{name}.mir" for name in INPUTS}
        if not files["IN"].exists():
            files["IN"].write_text(shapes[shape](size))
            files["INDEXED"].write_text(with_indexing(shapes[shape](size)))
        if "MERGED" in command:
            merge = ("--passes=merge", "--cpu=gfx900", "-o", files["MERGED"])
            bench.wavelog("run", files["IN"], *merge)
        words = [*(files.get(word, word) for word in command.split()), "--jobs=1"]
        words += ["--cpu=gfx900"] if shape in SMALL else []
        seconds, peak = run(sys.executable, "-Sc", MEASURER, bench.binary, *words).stdout.split()
        return float(seconds), float(peak)

    def row(case: tuple[str, str]) -> list[object]:
        shape, name = case
        small, large = (measure(commands[name], shape, sizes[shape] * it) for it in (1, GROWTH))
        time = [f"{large[0]:.2f}", f"{large[0] / small[0]:.1f}"]
        memory = [f"{large[1]:.0f}", f"{large[1] / small[1]:.1f}"]
        return [f"{name}: {sizes[shape] * GROWTH:,} {shape}", *time, *memory]

    # The cases share their input files, and would disturb each other's times.
    cases = [*product(SMALL, commands), *product(ONE_BASE, ["merge"])]
    rows = bench.each("growth", cases, row, jobs=1)
    header = ["", "seconds", "times", "megabytes", "times"]
    table(f"Growth, against an input {GROWTH} times smaller", header, rows)
