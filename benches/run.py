#!/usr/bin/env python3
"""Measure wavelog beside llc on a corpus of real kernels, building both if need be.

Exits with 1 if a check fails. docs/benchmarks.md explains the figures.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import checks
import editor
import finished
import growth
import plugin
import quality
import simplify
import speed
import verification
from harness import ROOT, Bench, Kernel

SECTIONS = {
    section.__name__: section
    for section in (
        quality.quality,
        quality.merging,
        simplify.simplify,
        simplify.identities,
        simplify.rewriting,
        speed.speed,
        plugin.plugin,
        growth.growth,
        editor.editor,
        checks.roundtrip,
        checks.pressure,
        checks.passes,
        verification.accepts,
        verification.mutants,
        finished.alarms,
        finished.faults,
    )
}
DEFAULT_SECTIONS = ("quality", "speed", "growth")


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:10} {section.__doc__}" for name, section in SECTIONS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"sections (default: {' '.join(DEFAULT_SECTIONS)}; or `all`):\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION")
    parser.add_argument(
        "--corpus",
        type=Path,
        default=os.environ.get("WAVELOG_CORPUS", ROOT / "benches/corpus"),
        metavar="DIR",
        help="built here if it is not there yet (default: $WAVELOG_CORPUS, or benches/corpus)",
    )
    parser.add_argument("--binary", type=Path, help="use this wavelog, and build none")
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="kernels with this in their cpu/suite/name"
    )
    parser.add_argument("--every", type=int, default=1, metavar="N", help="every Nth kernel")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), metavar="N")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="keep llc's MIR here, and reuse it"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="write each kernel's figures")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - {*SECTIONS, "all"}:
        parser.error(f"no section {unknown.pop()}; there are: {', '.join(SECTIONS)}")
    if min(arguments.every, arguments.jobs) < 1:
        parser.error("--every and --jobs must be at least 1")
    return arguments


def find_kernels(corpus: Path) -> list[Kernel]:
    if not corpus.exists():
        # An interrupted build must not pass for a corpus.
        partial = corpus.with_name(f"{corpus.name}.partial")
        print(f"Building the corpus in {corpus}; this takes about 7 minutes.", flush=True)
        subprocess.run([sys.executable, ROOT / "benches/build_corpus.py", partial], check=True)
        partial.rename(corpus)
    return [Kernel(path) for path in sorted(corpus.glob("*/*/*.ll"))]


def build_wavelog() -> Path:
    command = ["cargo", "build", "--release", "--locked", "--target-dir=target"]
    subprocess.run(command, cwd=ROOT, check=True)
    return ROOT / "target/release/wavelog"


def main() -> int:
    arguments = parse_arguments()
    names = SECTIONS if "all" in arguments.sections else arguments.sections or DEFAULT_SECTIONS
    if not shutil.which("llc-22"):
        sys.exit("run.py: llc-22 is missing; tools/setup installs it")
    kernels = [it for it in find_kernels(arguments.corpus) if arguments.only in str(it)]
    if not kernels:
        sys.exit(f"run.py: no kernel in {arguments.corpus} matches")
    binary = (arguments.binary or build_wavelog()).resolve()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = arguments.keep or Path(temporary)
        scratch.mkdir(parents=True, exist_ok=True)
        bench = Bench(binary, kernels[:: arguments.every], scratch, arguments.jobs)
        for name in names:
            SECTIONS[name](bench)
    if arguments.json:
        arguments.json.write_text(json.dumps(bench.rows, indent=1))
    return 1 if bench.failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"run.py: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
