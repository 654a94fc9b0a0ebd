#!/usr/bin/env python3
"""Compare Triton's attention kernel with and without wavelog.

With an AMD GPU and PyTorch, this runs both, and compares their results and times. It exits with 1
if the results differ. That part has not met a GPU yet. With --cpu, it only compiles.
"""

import argparse
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import triton
import triton.language as tl
import wavelog.triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

Result = TypeVar("Result")
TILES = {"BM": 128, "BN": 64, "D": 64}
HEADS, LENGTH = 64, 4096


@triton.jit
def attention(q_ptr, k_ptr, v_ptr, out_ptr, n, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr):
    head, dims = tl.program_id(1) * n * D, tl.arange(0, D)
    tile = head + (tl.program_id(0) * BM + tl.arange(0, BM))[:, None] * D + dims[None, :]
    q = tl.load(q_ptr + tile)
    peak, total = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32)
    acc = tl.zeros((BM, D), tl.float32)
    for start in range(0, n, BN):
        others = head + (start + tl.arange(0, BN))[:, None] * D + dims[None, :]
        scores = tl.dot(q, tl.trans(tl.load(k_ptr + others))) * (1.44269504 / D**0.5)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        acc = tl.dot(weights.to(tl.float16), tl.load(v_ptr + others), acc * decay[:, None])
        peak, total = new_peak, total * decay + tl.sum(weights, 1)
    tl.store(out_ptr + tile, (acc / total[:, None]).to(tl.float16))


def compile_for(cpu: str) -> Any:
    """What a launch would compile on that GPU."""
    types = dict.fromkeys(attention.arg_names[:4], "*fp16") | {"n": "i32"}
    aligned = [["tt.divisibility", 16]]
    promises = {(at,): [*aligned, ["tt.pointer_range", 32]] for at in range(4)} | {(4,): aligned}
    source = ASTSource(attention, types | dict.fromkeys(TILES, "constexpr"), TILES, promises)
    return triton.compile(source, GPUTarget("hip", cpu, 64 if cpu.startswith("gfx9") else 32))


def without_and_with(work: Callable[[], Result], effort: int) -> tuple[Result, Result]:
    plain = work()
    wavelog.triton.enable(effort=effort)
    try:
        return plain, work()
    finally:
        wavelog.triton.disable()


def run_on_gpu(torch: Any, effort: int) -> bool:
    """Says whether the results are the same, bit for bit."""
    torch.manual_seed(0)
    q, k, v = (torch.randn(HEADS, LENGTH, TILES["D"], device="cuda").half() for _ in range(3))

    def measure() -> tuple[Any, Any, float]:
        out = torch.zeros_like(q)

        def launch() -> Any:
            return attention[LENGTH // TILES["BM"], HEADS](q, k, v, out, LENGTH, **TILES)

        return launch(), out, triton.testing.do_bench(launch, return_mode="median")

    (_, expected, before), (kernel, found, after) = without_and_with(measure, effort)
    is_same = bool(torch.equal(expected.view(torch.int16), found.view(torch.int16)))
    print(wavelog.triton.report(kernel))
    print(f"\nTriton {before:.3f} ms, wavelog {after:.3f} ms ({after / before - 1:+.1%})")
    print("The results are the same." if is_same else "THE RESULTS DIFFER.")
    return is_same


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", help="compile for this GPU, such as gfx942, and run nothing")
    parser.add_argument("--effort", type=int, choices=range(4), default=1)
    arguments = parser.parse_args()
    if arguments.cpu:
        for kernel in without_and_with(lambda: compile_for(arguments.cpu), arguments.effort):
            print(f"{wavelog.triton.report(kernel)}\ncode object: {len(kernel.kernel)} bytes\n")
        return
    try:
        import torch
    except ImportError:
        parser.error("running needs PyTorch for ROCm; --cpu gfx942 only compiles")
    if not (torch.version.hip and torch.cuda.is_available()):
        parser.error("PyTorch finds no AMD GPU; --cpu gfx942 only compiles")
    sys.exit(0 if run_on_gpu(torch, arguments.effort) else 1)


if __name__ == "__main__":
    main()
