"""The tile sizes at which the Triton kernels are compiled, without a GPU."""

from collections.abc import Iterator
from dataclasses import dataclass

import triton
import triton_kernels as kernels
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompiledKernel

CPUS = ("gfx942", "gfx950", "gfx1100", "gfx1201")
TYPES = {"ptr": "*fp16", "f32": "*fp32", "i32": "*i32", "fp8": "*fp8e4nv", "scale": "fp32"}


@dataclass(frozen=True)
class Case:
    """A kernel for one CPU, with a value for each of its constexpr parameters."""

    cpu: str
    kernel: triton.JITFunction
    constants: tuple[int, ...]
    warps: int

    def __str__(self) -> str:
        sizes = "x".join(map(str, self.constants))
        return f"{self.cpu}/{self.kernel.__name__}_{sizes}_w{self.warps}"

    def compile(self, small: bool = True) -> CompiledKernel:
        """As a launch would, with every size a multiple of 16. `small` tensors are under 2 GiB."""
        names = self.kernel.arg_names
        count = len(names) - len(self.constants)
        constants = dict(zip(names[count:], self.constants, strict=True))
        types = TYPES | ({"fp8": "*fp8e4b8"} if self.cpu == "gfx942" else {})
        signature = {name: types.get(name.split("_")[-1], "i32") for name in names[:count]}
        promises = {
            (index,): [["tt.divisibility", 16]]
            + [["tt.pointer_range", 32]] * (small and "*" in kind)
            for index, kind in enumerate(signature.values())
            if kind != "fp32"
        }
        signature |= dict.fromkeys(constants, "constexpr")
        return triton.compile(
            ASTSource(self.kernel, signature, constants, promises),
            target=GPUTarget("hip", self.cpu, 64 if self.cpu.startswith("gfx9") else 32),
            options={"num_warps": self.warps},
        )


def cases(cpu: str) -> Iterator[Case]:
    yield Case(cpu, kernels.softmax, (16384,), 4)
    yield Case(cpu, kernels.layernorm, (16384,), 4)
    yield Case(cpu, kernels.matmul, (64, 64, 32), 4)
    yield Case(cpu, kernels.matmul, (128, 128, 64), 8)
    yield Case(cpu, kernels.grouped_matmul, (128, 128, 32, 0, 1), 4)
    yield Case(cpu, kernels.grouped_matmul, (128, 64, 64, 1, 0), 4)
    yield Case(cpu, kernels.grouped_matmul, (256, 128, 32, 1, 1), 8)
    yield Case(cpu, kernels.attention, (128, 64, 64, 0), 4)
    yield Case(cpu, kernels.causal_attention, (64, 32, 64), 4)
    yield Case(cpu, kernels.causal_attention, (128, 32, 128), 8)
    yield Case(cpu, kernels.attention_dkdv, (32, 64, 64), 4)
    yield Case(cpu, kernels.attention_dq, (64, 32, 128), 4)
    yield Case(cpu, kernels.experts, (64, 64, 64), 4)
    if cpu != "gfx1100":  # It has no fp8.
        yield Case(cpu, kernels.fp8_matmul, (128, 128, 128), 8)
    if cpu.startswith("gfx9"):  # Twice the registers for each lane.
        yield Case(cpu, kernels.grouped_matmul, (256, 256, 64, 0, 1), 8)
        yield Case(cpu, kernels.causal_attention, (128, 64, 128), 4)
        yield Case(cpu, kernels.attention_dkdv, (32, 128, 128), 4)
        yield Case(cpu, kernels.experts, (128, 128, 64), 8)
