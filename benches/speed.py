"""CPU time against llc's in the same run."""

from pathlib import Path
from statistics import median

from harness import ROOT, Bench, Kernel, table
from shapes import synthetic

# wavelog's arguments, the stage of the input, the llc pass that does the same job, and the goal.
RIVALS = (
    ("run --passes=none", "schedule", "none", 0.1),
    ("pressure --json", "schedule", "amdgpu-print-rp", 0.2),
    ("run --passes=merge", "merge", "si-load-store-opt", 0.5),
)
REPEATS = 21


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
