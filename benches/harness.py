"""What the benchmark's sections share: the corpus, running programs, progress and tables."""

import json
import os
import re
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Container, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Row = TypeVar("Row")

ROOT = Path(__file__).resolve().parent.parent
STAGES = {"isel": "finalize-isel", "merge": "si-load-store-opt", "schedule": "machine-scheduler"}
BAR_WIDTH = 30


class Failed(Exception):
    """A program failed, or a check did not hold; the message says which, in one line."""


@dataclass(frozen=True)
class Run:
    """A finished program. `seconds` is CPU time, with that of the programs it started."""

    stdout: str
    stderr: str
    seconds: float


def run(*command: str | Path, statuses: Container[int] = (0,)) -> Run:
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        stdout, stderr = (file.read().decode(errors="replace") for file in (out, err))
    if child.returncode not in statuses:
        lines = (stderr + stdout).strip().splitlines() or [""]
        reason = next((line for line in lines if re.search(r"error|\*\*\* Bad", line)), lines[0])
        raise Failed(f"{Path(command[0]).name} exited with {child.returncode}: {reason[:200]}")
    return Run(stdout, stderr, usage.ru_utime + usage.ru_stime)


@dataclass(frozen=True)
class Kernel:
    """A file of the corpus, <cpu>/<suite>/<kernel>.ll."""

    path: Path

    @property
    def cpu(self) -> str:
        return self.path.parent.parent.name

    @property
    def suite(self) -> str:
        return self.path.parent.name

    @property
    def is_held_out(self) -> bool:
        """Whether it is in the fifth that no tuning may look at, on whichever CPU."""
        return zlib.crc32(f"{self.suite}/{self.path.stem}".encode()) % 5 == 0

    @property
    def launch(self) -> str:
        """The option that tells wavelog of the LDS that is sized at launch."""
        with self.path.open() as file:
            stated = re.fullmatch(r"; dynamic-lds: (\d+)\n", file.readline())
        return f"--dynamic-lds={stated[1] if stated else 0}"

    def __str__(self) -> str:
        return f"{self.cpu}/{self.suite}/{self.path.stem}"

    def llc(self, *arguments: str | Path) -> Run:
        return run("llc-22", "-O3", f"-mcpu={self.cpu}", "-o", "-", *arguments)


@dataclass(frozen=True)
class Measure:
    """A finished kernel, as `wavelog compare` sees it. `occupancy` is the resident waves."""

    vgprs: int
    sgprs: int
    occupancy: int
    spills: int
    time: float
    time_hit: float
    time_miss: float


@dataclass
class Bench:
    """One run of the benchmark."""

    binary: Path
    kernels: list[Kernel]
    scratch: Path
    jobs: int
    failures: int = 0
    rows: dict[str, object] = field(default_factory=dict)

    def wavelog(self, *arguments: str | Path) -> Run:
        return run(self.binary, "--jobs=1", *arguments)

    def file(self, kernel: Kernel, ending: str) -> Path:
        """A scratch file that belongs to one kernel."""
        return self.scratch / f"{str(kernel).replace('/', '-')}.{ending}"

    def measure(self, kernel: Kernel, assembly: str) -> Measure:
        path = self.file(kernel, "measured.s")
        path.write_text(assembly)
        report = json.loads(self.wavelog("compare", path, path, kernel.launch, "--json").stdout)
        return Measure(*(report["kernels"][0]["a"][it.name] for it in fields(Measure)))

    def mir(self, kernel: Kernel, stage: str) -> Path:
        """The kernel as llc prints it before a stage."""
        path = self.file(kernel, f"{stage}.mir")
        if not path.exists():
            path.write_text(kernel.llc(kernel.path, f"-stop-before={STAGES[stage]}").stdout)
        return path

    def readable_mir(self, kernel: Kernel, stage: str) -> Path:
        """The same, with the wave32 operands that llc cannot read back mended."""
        path = self.file(kernel, f"{stage}.readable.mir")
        if not path.exists():
            text = self.mir(kernel, stage).read_text()
            path.write_text(re.sub(r"(implicit[a-z -]* \$vcc)_lo", r"\1", text))
        return path

    def each(
        self, title: str, items: Sequence[Item], work: Callable[[Item], Row], jobs: int = 0
    ) -> list[Row]:
        """Do some work for each item, behind a progress bar. Failures are shown and counted."""

        def attempt(item: Item) -> Row | Failed:
            try:
                return work(item)
            except (Failed, ValueError) as error:
                return Failed(f"{item}: {error}")

        rows: list[Row] = []
        pool = ThreadPoolExecutor(jobs or self.jobs)
        try:
            show_progress(title, 0, len(items))
            for done, row in enumerate(pool.map(attempt, items), 1):
                if isinstance(row, Failed):
                    self.failures += 1
                    show_progress(title, len(items), len(items))
                    print(f"FAILED {title}: {row}", flush=True)
                else:
                    rows.append(row)
                show_progress(title, done, len(items))
        finally:
            pool.shutdown(cancel_futures=True)
        return rows


def show_progress(title: str, done: int, total: int) -> None:
    """Draw a bar on a terminal, and clear it when it is full."""
    if sys.stderr.isatty():
        bar = ("#" * (BAR_WIDTH * done // max(total, 1))).ljust(BAR_WIDTH, "-")
        text = f"{title} [{bar}] {done}/{total}" if done < total else ""
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, with every column but the first set to the right."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    print(f"\n{title}\n")
    for first, *rest in cells:
        right = (cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))
        print(f"| {' | '.join([first.ljust(widths[0]), *right])} |", flush=True)
