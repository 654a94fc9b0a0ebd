#!/usr/bin/env python3
"""Measure wavelog beside Triton's own assembly, on the kernels of triton_suite.py.

Run it where `pip install '.[triton]'` has been run. It needs neither a GPU nor LLVM, and exits with
1 if a check fails. docs/benchmarks.md explains the figures.
"""

import argparse
import json
import os
import sys
import tempfile
import time
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import wavelog.triton
from harness import Bench, Failed, table
from quality import launch_settings
from triton_suite import CPUS, Case, cases


@dataclass(frozen=True)
class Result:
    """`triton` and `wavelog` are the figures of `compile --json`. Seconds are CPU time."""

    kernel: str
    triton: dict[str, Any]
    wavelog: dict[str, Any]
    fallback: str | None
    triton_seconds: float
    wavelog_seconds: float
    hit_seconds: tuple[float, float]


def timed(case: Case) -> tuple[Any, float]:
    def now() -> float:
        return time.process_time() + os.times().children_user + os.times().children_system

    start = now()
    return case.compile(), now() - start


def compile_both_ways(case: Case, effort: int) -> Result:
    wavelog.triton.disable()
    (theirs, plain_seconds), (_, plain_hit) = timed(case), timed(case)
    wavelog.triton.enable(effort=effort)
    try:
        (ours, seconds), (_, hit) = timed(case), timed(case)
    except wavelog.triton.WavelogWarning as warning:
        raise Failed(str(warning)) from warning
    verdict = ours.metadata.wavelog
    old, new = verdict["triton"], verdict["result"]
    if launch_settings(ours.asm["amdgcn"]) != launch_settings(theirs.asm["amdgcn"]):
        raise Failed("the descriptor or the metadata differs from Triton's")
    if new["time_hit"] > old["time_hit"] or new["time_miss"] > old["time_miss"]:
        raise Failed(f"slower than Triton's: {new} against {old}")
    return Result(
        str(case), old, new, verdict["fallback"], plain_seconds, seconds, (plain_hit, hit)
    )


def row(name: str, results: list[Result]) -> list[object]:
    def time_ratio(key: str) -> str:
        return f"{geometric_mean(it.wavelog[key] / it.triton[key] for it in results):.3f}"

    costs = [it.wavelog_seconds / it.triton_seconds for it in results]
    return [
        name,
        len(results),
        sum(it.fallback is None for it in results),
        time_ratio("time_hit"),
        time_ratio("time_miss"),
        " / ".join(
            str(sum(getattr(it, side)["spills"] for it in results))
            for side in ("triton", "wavelog")
        ),
        f"{geometric_mean(costs):.2f} / {max(costs):.2f}",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="TEXT", help="kernels with this in cpu/name")
    parser.add_argument("--effort", type=int, choices=range(4), default=1)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write each kernel's figures")
    arguments = parser.parse_args()
    chosen = [case for cpu in CPUS for case in cases(cpu) if arguments.only in str(case)]
    if not chosen:
        parser.error("no kernel matches")
    warnings.simplefilter("error", wavelog.triton.WavelogWarning)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = f"{cache}/warm"
        chosen[0].compile()  # The first compilation of a process also hashes all of Triton.
        os.environ["TRITON_CACHE_DIR"] = cache
        bench = Bench(Path(), [], Path(cache), jobs=1)
        results = bench.each("compile", chosen, lambda it: compile_both_ways(it, arguments.effort))
    if arguments.json:
        arguments.json.write_text(json.dumps([asdict(it) for it in results], indent=1))
    groups = {cpu: [it for it in results if it.kernel.startswith(cpu)] for cpu in CPUS}
    table(
        "Against Triton's own assembly",
        [
            "",
            "kernels",
            "wavelog's code",
            "time, hit",
            "time, miss",
            "spilled VGPRs",
            "compile time",
        ],
        (row(name, group) for name, group in (groups | {"all": results}).items() if group),
    )
    if results:
        plain, ours = map(sum, zip(*(it.hit_seconds for it in results), strict=True))
        print(f"\nA hit in Triton's cache takes {ours / plain:.2f} times as long with wavelog.")
    return 1 if bench.failures else 0


if __name__ == "__main__":
    sys.exit(main())
