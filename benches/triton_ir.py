"""Triton kernels as IR for llc 22, which reads that of Triton 3.5 and not that of 3.9.

Usage: triton_ir.py OUT_DIR CPU...   (writes OUT_DIR/<cpu>/<case>.ll)
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from triton_kernels import attention, layernorm, matmul, softmax
from triton_suite import Case


def cases(cpu: str) -> Iterator[Case]:
    for width, warps in [(4096, 4), (16384, 4), (32768, 8)]:
        yield Case(cpu, softmax, (width,), warps)
        yield Case(cpu, layernorm, (width,), warps)
    yield Case(cpu, matmul, (32, 32, 32), 4)
    yield Case(cpu, matmul, (64, 64, 32), 4)
    if cpu == "gfx1030":  # No matrix instructions: larger tiles unroll into huge blocks of FMAs.
        return
    yield Case(cpu, matmul, (128, 64, 64), 4)
    yield Case(cpu, matmul, (128, 128, 32), 4)
    yield Case(cpu, matmul, (128, 128, 64), 8)
    yield Case(cpu, matmul, (256, 128, 32), 8)
    yield Case(cpu, attention, (64, 32, 64, 0), 4)
    yield Case(cpu, attention, (64, 64, 64, 1), 4)
    yield Case(cpu, attention, (128, 64, 64, 0), 4)
    yield Case(cpu, attention, (128, 32, 128, 1), 8)
    if cpu == "gfx942":  # Twice the registers per lane.
        yield Case(cpu, matmul, (256, 128, 64), 4)
        yield Case(cpu, matmul, (256, 256, 64), 8)
        yield Case(cpu, attention, (128, 64, 128, 0), 4)
        yield Case(cpu, attention, (128, 128, 128, 1), 4)
        yield Case(cpu, attention, (256, 64, 128, 0), 8)


def main() -> None:
    out = Path(sys.argv[1])
    os.environ["TRITON_CACHE_DIR"] = str(out / "cache")
    os.environ["TRITON_DISABLE_LINE_INFO"] = "1"
    for cpu in sys.argv[2:]:
        (out / cpu).mkdir(parents=True, exist_ok=True)
        for case in cases(cpu):
            kernel = case.compile(small=False)
            header = f"; dynamic-lds: {kernel.metadata.shared}\n"
            (out / f"{case}.ll").write_text(header + kernel.asm["llir"])


if __name__ == "__main__":
    main()
