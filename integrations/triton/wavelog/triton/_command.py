"""Running the `wavelog` command, and telling it how to reach Triton's LLVM."""

import functools
import importlib.metadata
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

SERVER = Path(__file__).with_name("_llvm.py")
# These have Triton's LLVM print for the user, who has seen that of Triton's own compilation.
DUMPS = ("LLVM_IR_ENABLE_DUMP", "LLVM_ENABLE_TIMING")
FUSIBLE = re.compile(r'^(\s*%(?:"[^"]*"|\S+) = f(?:add|sub|mul)) ', re.M)


class WavelogError(RuntimeError):
    """wavelog could not do what was asked; the message says why."""


@functools.cache
def binary() -> Path:
    """The command that was installed with this package, whether or not it is on the PATH."""
    if chosen := os.environ.get("WAVELOG_BINARY"):
        return Path(chosen).resolve()
    for file in importlib.metadata.files("wavelog") or []:
        if file.parts[-2:] == ("bin", "wavelog"):
            return Path(str(file.locate())).resolve()
    raise WavelogError("the `wavelog` command is missing from this installation")


def run(folder: Path, *command: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
    environment = {name: value for name, value in os.environ.items() if name not in DUMPS}
    done = subprocess.run(
        command,
        cwd=folder,
        env=environment | {"NO_COLOR": "1"},
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode != 0:
        status = done.returncode
        ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise WavelogError(done.stderr.strip() or f"{command[0]}: {ending}")
    return done


def server(cpu: str) -> list[str | Path]:
    """The command that serves Triton's LLVM, with the flags that Triton gives it."""
    from triton._C import libtriton
    from triton.backends.amd import compiler

    target = [compiler.get_amd_codegen_target_triple(cpu), cpu, *compiler.get_llvm_flags(cpu)]
    return [sys.executable, "-I", "-S", SERVER, libtriton.__file__, *target]


def as_compiled(ir: str, options: Any) -> str:
    """Triton's IR as its code generator sees it, which lets multiplies and adds fuse."""
    return FUSIBLE.sub(r"\1 contract ", ir) if options.enable_fp_fusion else ir
