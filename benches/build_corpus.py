#!/usr/bin/env python3
"""Build a corpus of real GPU kernels: OUT_DIR/<cpu>/<suite>/<kernel>.ll.

Each file is optimised, self-contained LLVM IR with one kernel and no calls, and has
passed `llc -O3 -verify-machineinstrs`. suites.toml documents the suite format.
A kernel whose LDS is sized at launch starts with `; dynamic-lds: BYTES`.
Needs LLVM and clang 22, apt-get, dpkg, pip and micromamba; installs nothing.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

CPUS = ("gfx942", "gfx1201", "gfx900", "gfx1100", "gfx1030")
# libclc has no image functions, and Debian 12's ROCm libraries predate three of the CPUs.
DEVICE_LIBS = "conda:rocm-device-libs=6.4.3"
# Kernels in a row that go to the same CPU, so that few sources are parsed for all of them.
RUN_LENGTH = 3

KERNEL = re.compile(r"^define .*\bamdgpu_kernel .*?@(\w+)\(", re.M)
CALLEE = re.compile(r"^(?:define|declare) (?!.*\bamdgpu_kernel ).*?@(?!llvm\.)([^(]+)\(", re.M)
DYNAMIC_LDS = re.compile(r"\A; dynamic-lds: \d+\n")
INSTRUCTION = re.compile(r"^  [%a-z]", re.M)
PROVENANCE = re.compile(
    r'^(; ModuleID|source_filename|!llvm\.ident|!\d+ = !\{!".*clang version).*\n', re.M
)


class Failure(Exception):
    """A step failed; the message says why, in one line."""


@dataclass(frozen=True)
class Suite:
    """One table of the suites file."""

    name: str
    packages: list[str]
    cpus: list[str] = field(default_factory=lambda: list(CPUS))
    directory: str = "."
    sources: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    embedded: bool = False
    template: str = '#include "$source"\n'
    empty_headers: list[str] = field(default_factory=list)
    flags: str = ""
    source_flags: dict[str, str] = field(default_factory=dict)
    kernels: str = ".*"
    cpus_per_kernel: int = 1
    min_instructions: int = 80
    max_instructions: int = 20_000
    generator: str | None = None


def run(*command: str | Path, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    """Run a command and return its standard output."""
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, errors="replace"
    )
    if done.returncode != 0:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        reason = next((line for line in lines if "error" in line.lower()), lines[-1])
        reason = re.sub(r"<unknown>:0:0: in function .*\): ", "", reason)
        raise Failure(f"{Path(command[0]).name}: {reason[:240]}")
    return done.stdout


def unpack(package: str, root: Path) -> None:
    """Download one package, without its dependencies, and unpack it under root."""
    match package.split(":", 1):
        case ["apt", spec]:
            with tempfile.TemporaryDirectory() as downloads:
                run("apt-get", "download", spec, cwd=Path(downloads))
                run("dpkg", "-x", next(Path(downloads).glob("*.deb")), root)
        case ["pip", spec]:
            run(
                sys.executable,
                "-m",
                "pip",
                "install",
                "--no-deps",
                "--no-compile",
                "--only-binary=:all:",
                "--target",
                root,
                spec,
            )
        case ["conda", spec]:
            run("micromamba", "create", "-y", "--no-deps", "-c", "conda-forge", "-p", root, spec)
        case _:
            raise Failure(f"{package}: expected apt:, pip: or conda:")


def find_sources(suite: Suite, directory: Path) -> Iterator[Path]:
    """Yield the suite's OpenCL sources, cutting them out of binaries if they are embedded."""
    for pattern in suite.sources:
        paths = sorted(directory.glob(pattern))
        if not paths:
            raise Failure(f"no source matches {pattern}")
        for path in paths:
            if any(path.match(excluded) for excluded in suite.exclude):
                continue
            if not suite.embedded:
                yield path
                continue
            for text in re.findall(rb"[\t\n\r -~]{200,}", path.read_bytes()):
                if name := re.search(rb"kernel\s+void\s+(\w+)\s*\(", text):
                    source = directory / f"{name[1].decode()}.cl"
                    source.write_bytes(text)
                    yield source


@dataclass
class Builder:
    """Turns the unpacked packages of one suite into kernel files."""

    suite: Suite
    root: Path
    device_libs: Path
    out: Path
    written: int = 0
    too_small: int = 0

    def skip(self, what: str, reason: Failure) -> None:
        print(f"  skipped {what}: {reason}".replace(f"{self.root}/", ""), flush=True)

    def parse(self, source: Path, cpu: str) -> Path:
        """Compile a source to unoptimised bitcode, with the device libraries linked in."""
        module = source.with_name(f"{source.name}.{cpu}.bc")
        if not module.exists():
            unit = self.root / "unit.cl"
            template = Template(self.suite.template)
            unit.write_text(template.substitute(source=source, stem=source.stem))
            extra = [text for glob, text in self.suite.source_flags.items() if source.match(glob)]
            flags = " ".join([self.suite.flags, *extra]).split()
            run(
                "clang-22",
                "--target=amdgcn-amd-amdhsa",
                f"-mcpu={cpu}",
                "-O3",
                "-w",
                f"--rocm-device-lib-path={self.device_libs}",
                "-Xclang",
                "-disable-llvm-passes",
                "-I.",
                *flags,
                "-emit-llvm",
                "-c",
                unit,
                "-o",
                module,
                cwd=self.root / self.suite.directory,
            )
        return module

    def isolate(self, module: Path, kernel: str, cpu: str, optimise: bool) -> str:
        """Return the IR of one kernel of a module, and nothing else."""
        passes = "internalize,globaldce" + (",default<O3>" if optimise else "")
        text = run(
            "opt-22",
            f"-mcpu={cpu}",
            "-strip-debug",
            "-S",
            module,
            "-amdgpu-early-inline-all",
            "-amdgpu-function-calls=false",
            f"-passes={passes},strip-dead-prototypes",
            f"-internalize-public-api-list={kernel}",
        )
        if callee := CALLEE.search(text):
            raise Failure(f"a call to {callee[1]} is left")
        return PROVENANCE.sub("", text)

    def write(self, text: str, name: str, cpu: str) -> None:
        """Add a kernel to the corpus, provided that llc compiles it."""
        candidate = self.root / "candidate.ll"
        candidate.write_text(text)
        run("llc-22", "-O3", f"-mcpu={cpu}", "-verify-machineinstrs", candidate, "-o", os.devnull)
        folder = self.out / cpu / self.suite.name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.ll").write_text(text)
        self.written += 1

    def rotation(self) -> list[str]:
        """The suite's CPUs, starting with the one whose turn it is."""
        turn = self.written // RUN_LENGTH % len(self.suite.cpus)
        return self.suite.cpus[turn:] + self.suite.cpus[:turn]

    def add_kernel(self, source: Path, kernel: str) -> None:
        """Write a kernel for the next CPUs in turn that can run it."""
        goal = self.written + self.suite.cpus_per_kernel
        for cpu in self.rotation():
            try:
                text = self.isolate(self.parse(source, cpu), kernel, cpu, optimise=True)
                size = len(INSTRUCTION.findall(text))
                if size < self.suite.min_instructions:
                    self.too_small += 1
                    return
                if size > self.suite.max_instructions:
                    self.skip(kernel, Failure(f"{size} IR instructions is over the cap"))
                    return
                self.write(text, kernel, cpu)
            except Failure as reason:
                self.skip(f"{kernel} on {cpu}", reason)
            if self.written == goal:
                return

    def build_opencl(self) -> None:
        directory = self.root / self.suite.directory
        for header in self.suite.empty_headers:
            (directory / header).touch()
        seen: set[str] = set()
        for source in find_sources(self.suite, directory):
            try:
                text = run("llvm-dis-22", self.parse(source, self.rotation()[0]), "-o", "-")
            except Failure as reason:
                self.skip(source.name, reason)
                continue
            for kernel in sorted(set(KERNEL.findall(text)) - seen):
                seen.add(kernel)
                if re.fullmatch(self.suite.kernels, kernel):
                    self.add_kernel(source, kernel)

    def build_generated(self, generator: Path) -> None:
        generated = self.root / "generated"
        env = {"PYTHONPATH": str(self.root), "PYTHONDONTWRITEBYTECODE": "1"}
        print(run(sys.executable, generator, generated, *self.suite.cpus, env=env), end="")
        for module in sorted(generated.glob("*/*.ll")):
            text = module.read_text()
            cpu, kernel = module.parent.name, KERNEL.findall(text)[0]
            try:
                isolated = self.isolate(module, kernel, cpu, optimise=False)
                self.write("".join(DYNAMIC_LDS.findall(text)) + isolated, module.stem, cpu)
            except Failure as reason:
                self.skip(f"{module.stem} on {cpu}", reason)


def build(suite: Suite, suites_dir: Path, device_libs: Path, out: Path) -> None:
    """Replace the suite's part of the corpus."""
    print(f"{suite.name}:", flush=True)
    with tempfile.TemporaryDirectory() as root:
        builder = Builder(suite, Path(root), device_libs, out)
        for package in suite.packages:
            unpack(package, builder.root)
        for cpu in CPUS:
            shutil.rmtree(out / cpu / suite.name, ignore_errors=True)
        if suite.generator:
            builder.build_generated(suites_dir / suite.generator)
        else:
            builder.build_opencl()
    print(f"  wrote {builder.written} files; left out {builder.too_small} small kernels")
    if builder.written == 0:
        raise Failure(f"{suite.name} gave no kernels")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT_DIR")
    default_suites = Path(__file__).with_name("suites.toml")
    parser.add_argument("--suites", type=Path, default=default_suites, metavar="FILE")
    parser.add_argument("--only", metavar="SUITE", help="build this suite alone")
    args = parser.parse_args()

    tables = tomllib.loads(args.suites.read_text())
    if args.only and args.only not in tables:
        parser.error(f"no suite {args.only}; there are: {', '.join(tables)}")
    suites = [Suite(name, **table) for name, table in tables.items() if args.only in (None, name)]
    with tempfile.TemporaryDirectory() as work:
        prefix = Path(work) / "rocm"
        unpack(DEVICE_LIBS, prefix)
        for suite in suites:
            build(suite, args.suites.resolve().parent, prefix / "lib/amdgcn/bitcode", args.out)


if __name__ == "__main__":
    try:
        main()
    except (Failure, OSError) as error:
        sys.exit(f"build: {error}")
