"""Checks over the corpus, with llc as the oracle."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from harness import STAGES, Bench, Failed, Kernel, table

REGISTER = re.compile(r"%\d+")
# The nouns of the pressure report, and what llc's assembly calls them.
FIGURES = {
    "wave": "; Occupancy",
    "VGPR": ".vgpr_count",
    "SGPR": ".sgpr_count",
    "spill": ".vgpr_spill_count",
}
# Each pass, with the stage at which it runs and its options.
PASSES = (
    ("isel", "--passes=indirect"),
    ("merge", "--passes=merge"),
    ("merge", "--passes=merge --objective=instructions"),
    ("merge", "--passes=merge,simplify"),
    ("merge", "--passes=sgpr-ranges"),
    ("schedule", "--passes=schedule"),
    ("schedule", "--passes=schedule --strategy=blocks"),
)


def check(bench: Bench, title: str, tests: dict[str, Callable[[Kernel], bool | None]]) -> None:
    """A test raises Failed, or returns False if llc itself cannot handle the kernel."""
    rows = []
    for name, test in tests.items():
        outcomes = bench.each(name, bench.kernels, test)
        skipped = outcomes.count(False)
        rows.append([name, len(outcomes) - skipped, len(bench.kernels) - len(outcomes), skipped])
    table(title, ["", "pass", "fail", "llc refuses the input"], rows)


def roundtrip(bench: Bench) -> None:
    """`run --passes none` changes no byte."""

    def test(stage: str, kernel: Kernel) -> None:
        path = bench.mir(kernel, stage)
        if bench.wavelog("run", path, "--passes=none").stdout != path.read_text():
            raise Failed("the output differs from the input")

    tests = {f"before {name}": partial(test, stage) for stage, name in STAGES.items()}
    check(bench, "Reading and printing", {**tests})


@dataclass
class Block:
    """What amdgpu-print-rp says of a block. A point is its SGPRs and its VGPRs or AGPRs."""

    live_in: dict[str, int] = field(default_factory=dict)
    live_out: dict[str, int] = field(default_factory=dict)
    points: list[tuple[int, int]] = field(default_factory=list)


def blocks_of_llc(report: str, mir: str) -> list[Block]:
    """llc renumbers registers as it reads, so the report's are given their names in `mir`."""
    code = "\n".join(re.findall(r"^ +\d+ +\d+ +\S.*", report, re.M))
    body = mir.partition("\nbody:")[2]
    names = dict(zip(REGISTER.findall(code), REGISTER.findall(body), strict=True))
    blocks: list[Block] = []
    for line in report.splitlines():
        listed = re.findall(r"(%\d+):([0-9A-F]{16})", line)
        masks = {names[name]: int(mask, 16) for name, mask in listed}
        if line.startswith("  bb."):
            blocks.append(Block())
        elif line.startswith("    Live-in:"):
            blocks[-1].live_in = masks
        elif line.startswith("    Live-out:"):
            blocks[-1].live_out = masks
            blocks.append(Block())  # Takes the figures for what lives through, and is dropped.
        elif point := re.fullmatch(r" +(\d+) +(\d+) *", line):
            blocks[-1].points.append((int(point[1]), int(point[2])))
    return blocks[::2]


def pressure(bench: Bench) -> None:
    """`pressure --json` equals amdgpu-print-rp, and the report's figures equal llc's."""

    def points(kernel: Kernel) -> None:
        path = bench.readable_mir(kernel, "schedule")
        printed = kernel.llc(path, "-run-pass=amdgpu-print-rp").stderr
        theirs = blocks_of_llc(printed, path.read_text())
        report = json.loads(
            bench.wavelog("pressure", "--json", bench.mir(kernel, "schedule")).stdout
        )
        ours = [
            Block(
                {name: int(mask, 16) for name, mask in block["live_in"].items()},
                {name: int(mask, 16) for name, mask in block["live_out"].items()},
                [(it["sgpr"], max(it["vgpr"], it["agpr"])) for it in block["points"]],
            )
            for block in report["functions"][0]["blocks"]
        ]
        for index, (mine, wanted) in enumerate(zip(ours, theirs, strict=True)):
            if mine != wanted:
                raise Failed(f"block {index} differs")

    def figures(kernel: Kernel) -> None:
        assembly = kernel.llc(kernel.path).stdout
        shown = " ".join(bench.wavelog("pressure", kernel.path).stdout.splitlines()[:2])
        wanted = {noun: re.findall(rf"{key}: +(\d+)", assembly)[0] for noun, key in FIGURES.items()}
        for noun, count in wanted.items():
            if not re.search(rf"\b{count} {noun}", shown):
                raise Failed(f"llc has {wanted}, and the report says: {shown}")

    check(bench, "Pressure", {"masks and points": points, "the report's figures": figures})


def passes(bench: Bench) -> None:
    """Each pass's output passes `verify` and llc's verifier."""

    def test(stage: str, options: str, kernel: Kernel) -> bool:
        output = bench.file(kernel, "out.mir")
        bench.wavelog("run", bench.mir(kernel, stage), *options.split(), "--verify", "-o", output)
        verifier = ("-run-pass=none", "-verify-machineinstrs")
        try:
            kernel.llc(output, *verifier)
        except Failed as failure:
            with suppress(Failed):
                kernel.llc(bench.readable_mir(kernel, stage), *verifier)
                raise ValueError(failure) from None
            return False
        return True

    tests = {options: partial(test, stage, options) for stage, options in PASSES}
    check(bench, "Passes", {**tests})
