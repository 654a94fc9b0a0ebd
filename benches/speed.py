"""CPU time against llc's in the same run, and how time and memory grow with the input."""

from collections.abc import Callable
from pathlib import Path
from statistics import median

from harness import ROOT, Bench, Kernel, Run, table

# wavelog's arguments, the stage of the input, and the llc pass that does the same job.
RIVALS = (
    ("run --passes=none", "schedule", "none"),
    ("pressure --json", "schedule", "amdgpu-print-rp"),
    ("run --passes=merge", "merge", "si-load-store-opt"),
)
SMALL = {"instructions": 10_000, "blocks": 1_000, "functions": 100}
GROWTH = 10
REPEATS = 21


def speed(bench: Bench) -> None:
    """Each command's CPU time over the corpus as a share of llc's, and start-up time."""

    def race(ours: str, stage: str, theirs: str) -> list[object]:
        def both(kernel: Kernel) -> tuple[float, float]:
            path = bench.readable_mir(kernel, stage)
            rival = kernel.llc(path, f"-run-pass={theirs}")
            return bench.wavelog(*ours.split(), path).seconds, rival.seconds

        pairs = bench.each(ours, bench.kernels, both)
        ratio = sum(pair[0] for pair in pairs) / sum(pair[1] for pair in pairs) if pairs else 0
        return [ours, f"{ratio:.3f}", f"llc -run-pass={theirs}"]

    def verifying(kernel: Kernel) -> float:
        before, after = bench.mir(kernel, "schedule"), bench.file(kernel, "out.mir")
        bench.wavelog("run", before, "--passes=schedule", "--effort=0", "-o", after)
        return bench.wavelog("verify", before, after).seconds / kernel.llc(kernel.path).seconds

    rows = [race(*rival) for rival in RIVALS]
    ratios = bench.each("verify", bench.kernels, verifying)
    rows.append(["verify (median)", f"{median(ratios or [0]):.3f}", "llc -O3"])
    table("CPU time", ["wavelog", "takes", "of"], rows)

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
    """SSA functions made of groups of five: a new base, two adjacent loads, a sum and a store."""
    lines = ["  bb.0:", "    liveins: $vgpr0, $vgpr1_vgpr2"]
    lines += ["    %0:vgpr_32 = COPY $vgpr0", "    %1:vreg_64 = COPY $vgpr1_vgpr2"]
    for block in range(blocks):
        if block:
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


def growth(bench: Bench) -> None:
    """What ten times the instructions, blocks or functions costs in time and memory."""
    shapes: dict[str, Callable[[int], str]] = {
        "instructions": lambda size: synthetic(functions=1, blocks=1, groups=size // 5),
        "blocks": lambda size: synthetic(functions=1, blocks=size, groups=2),
        "functions": lambda size: synthetic(functions=size, blocks=2, groups=10),
    }
    commands = {
        **{name: f"run IN --passes={name}" for name in ("none", "indirect", "sgpr-ranges")},
        "merge": "run IN --passes=merge",
        "schedule": "run IN --passes=schedule",
        "schedule, by blocks": "run IN --passes=schedule --strategy=blocks",
        "pressure": "pressure IN --json",
        "verify": "verify IN MERGED",
        "explain": "explain IN --lines=10,11",
    }

    def measure(command: str, shape: str, size: int) -> Run:
        files = {name: bench.scratch / f"{shape}-{size}-{name}.mir" for name in ("IN", "MERGED")}
        if not files["IN"].exists():
            files["IN"].write_text(shapes[shape](size))
        if "MERGED" in command:
            merge = ("--passes=merge", "--cpu=gfx900", "-o", files["MERGED"])
            bench.wavelog("run", files["IN"], *merge)
        return bench.wavelog(*(files.get(word, word) for word in command.split()), "--cpu=gfx900")

    def rows(shape: str) -> list[list[object]]:
        found: list[list[object]] = []
        for name, command in commands.items():
            small, large = (measure(command, shape, SMALL[shape] * it) for it in (1, GROWTH))
            found.append(
                [
                    f"{name}: {SMALL[shape] * GROWTH:,} {shape}",
                    f"{large.seconds:.2f}",
                    f"{large.seconds / small.seconds:.1f}",
                    f"{large.peak_megabytes:.0f}",
                    f"{large.peak_megabytes / small.peak_megabytes:.1f}",
                ]
            )
        return found

    table(
        f"Growth, against an input {GROWTH} times smaller",
        ["", "seconds", "times", "megabytes", "times"],
        (row for found in bench.each("growth", list(shapes), rows) for row in found),
    )
