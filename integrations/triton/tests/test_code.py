"""The code that comes out is launched as Triton's is, and computes the same."""

import re
from collections import Counter

import pytest
import triton
import triton.language as tl
import wavelog.triton
from quality import launch_settings
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton_kernels import attention, causal_attention, fp8_matmul, softmax
from triton_suite import Case


def both(compile):
    theirs = compile()
    wavelog.triton.enable()
    ours = compile()
    assert launch_settings(ours.asm["amdgcn"]) == launch_settings(theirs.asm["amdgcn"])
    assert ours.kernel.startswith(b"\x7fELF")
    return ours, theirs


def wins(compile):
    ours, theirs = both(compile)
    assert ours.metadata.wavelog["fallback"] is None
    assert ours.kernel != theirs.kernel
    return ours.asm["amdgcn"], theirs.asm["amdgcn"]


def fmas(assembly):
    return sum(1 + len(it) // 3 for it in re.findall(r"v_(?:dual_)?(pk_)?fma", assembly))


@pytest.mark.parametrize("fusion", ["0", "1"])
def test_the_same_operations_are_fused(fusion, monkeypatch):
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", fusion)
    ours, theirs = wins(Case("gfx942", attention, (64, 32, 64, 0), 4).compile)
    assert fmas(ours) == fmas(theirs)


def test_other_arithmetic_is_refused(monkeypatch):
    monkeypatch.setattr(wavelog.triton._hook, "as_compiled", lambda ir, options: ir)
    with pytest.warns(wavelog.triton.WavelogWarning, match="select different arithmetic"):
        ours, theirs = both(Case("gfx942", attention, (64, 32, 64, 0), 4).compile)
    assert ours.kernel == theirs.kernel


def test_asynchronous_copies_keep_their_waits():
    def copies_and_waits(assembly):
        return Counter(re.findall(r"buffer_load_\w+(?=.* lds)|; (?:wait_)?asyncmark.*", assembly))

    ours, theirs = wins(Case("gfx950", fp8_matmul, (128, 128, 128), 8).compile)
    assert copies_and_waits(ours) == copies_and_waits(theirs)
    assert copies_and_waits(ours)["buffer_load_dwordx4"] > 0


def test_a_fence_waits_for_no_asynchronous_copy():
    ours, _ = both(Case("gfx950", causal_attention, (64, 32, 64), 4).compile)
    assert ours.metadata.wavelog["repaired"] is False


def test_gfx1100_keeps_its_padded_user_sgprs():
    ours, _ = wins(Case("gfx1100", softmax, (16384,), 4).compile)
    assert ".amdhsa_user_sgpr_count 15\n" in ours


@triton.jit(noinline=True)
def add_into(total_ptr, value):
    tl.atomic_add(total_ptr, value)


@triton.jit
def odds_and_ends(x_ptr, total_ptr):
    x = tl.load(x_ptr + tl.arange(0, 512))
    x = tl.inline_asm_elementwise("v_mov_b32 $0, $1", "=v,v", [x], tl.float32, True, 1)
    tl.store(x_ptr + tl.arange(0, 512), tl.cumsum(tl.sqrt_rn(x) / x))
    add_into(total_ptr, tl.sum(x))


@pytest.mark.parametrize("cpu", ["gfx90a", "gfx1201"])
def test_calls_atomics_and_inline_assembly_pass_without_a_warning(cpu):
    source = ASTSource(odds_and_ends, {"x_ptr": "*fp32", "total_ptr": "*fp32"})
    ours, _ = both(
        lambda: triton.compile(source, GPUTarget("hip", cpu, 64 if cpu == "gfx90a" else 32))
    )
    verdict = ours.metadata.wavelog
    assert verdict["result"]["time"] <= verdict["triton"]["time"]


LATE_RULES = """pass late at emit;
rewrite hurry in late {
    match i: S_WAITCNT();
    where waits_for(i, "vmcnt", _);
    emit { S_WAITCNT(0xc07f); }
}
"""


def test_a_pass_after_allocation_is_held_to_its_waits(tmp_path):
    rules = tmp_path / "late.rules"
    rules.write_text(LATE_RULES)
    wavelog.triton.enable(rules=rules)
    with pytest.warns(wavelog.triton.WavelogWarning, match="dropped a result of `late`"):
        ours = Case("gfx942", attention, (64, 32, 64, 0), 4).compile()
    assert ours.metadata.wavelog["fallback"] is None
    assert "s_waitcnt vmcnt(0)" in ours.asm["amdgcn"]
