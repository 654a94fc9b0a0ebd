"""Turning wavelog on and off, Triton's caches, and everything that can go wrong."""

import subprocess
import sys
from pathlib import Path

import pytest
import triton
import triton.language as tl
import wavelog.triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from wavelog.triton import WavelogError, WavelogWarning, _hook, disable, enable

SHIFT_ADD = Path(__file__).resolve().parents[3] / "examples/shift_add.rules"
GFX942 = GPUTarget("hip", "gfx942", 64)


@triton.jit
def double(x_ptr, WIDTH: tl.constexpr):
    at = x_ptr + tl.arange(0, WIDTH)
    tl.store(at, 2 * tl.load(at))


def compiled(target=GFX942):
    source = ASTSource(double, {"x_ptr": "*fp32", "WIDTH": "constexpr"}, {"WIDTH": 1024})
    return triton.compile(source, target)


def was_measured(kernel):
    return "result" in getattr(kernel.metadata, "wavelog", {})


def test_the_key_covers_the_settings_and_the_rules(tmp_path):
    rules, keys = tmp_path / "mine.rules", [compiled().hash]
    for text, effort in [("// one\n", 1), ("// two\n", 1), ("// two\n", 0)]:
        rules.write_text(text)
        enable(effort=effort, rules=rules)
        keys.append(compiled().hash)
    assert len(set(keys)) == 4
    rules.write_text("what enable() has not read")
    enable(effort=0)
    disable()
    assert compiled().hash == keys[0]
    assert triton.knobs.runtime.add_stages_inspection_hook is None


def test_a_hit_starts_no_process(monkeypatch):
    enable()
    first = compiled()
    monkeypatch.setattr(subprocess, "Popen", None)
    assert compiled().kernel == first.kernel and was_measured(compiled())


def test_launches_and_autotuning_follow_enable_and_disable(gfx942):
    configs = [triton.Config({"WIDTH": width}) for width in (256, 512)]
    tuned = triton.autotune(configs, key=[])(triton.jit(double.fn))
    outcomes = []
    for switch in (disable, enable, disable):
        switch()
        outcomes.append(
            [was_measured(it) for it in tuned.warmup(triton.MockTensor(tl.float32), grid=(1,))]
        )
    assert outcomes == [[False, False], [True, True], [False, False]]


def test_other_targets_are_left_alone():
    before = compiled(GPUTarget("cuda", 90, 32))
    enable()
    assert compiled(GPUTarget("cuda", 90, 32)).hash == before.hash


def marking(mark, previous=None):
    def hook(backend=None, stages=None, *rest):
        if backend is None:
            return tuple(it + mark for it in (previous() if previous else ("", "")))
        if previous:
            previous(backend, stages, *rest)
        inner = stages["amdgcn"]
        stages["amdgcn"] = lambda ir, metadata: f"{inner(ir, metadata)}; {mark}\n"

    return hook


def test_hooks_that_were_set_before_and_after_keep_working():
    runtime = triton.knobs.runtime
    runtime.add_stages_inspection_hook = earlier = marking("earlier")
    enable()
    assert was_measured(compiled()) and compiled().asm["amdgcn"].endswith("; earlier\n")
    disable()
    assert runtime.add_stages_inspection_hook is earlier

    enable()
    runtime.add_stages_inspection_hook = marking("later", runtime.add_stages_inspection_hook)
    assert was_measured(compiled())
    disable()
    assert not was_measured(compiled())
    assert compiled().asm["amdgcn"].endswith("; earlier\n; later\n")


def test_a_pass_of_the_users_runs_at_its_stage(tmp_path):
    rules = tmp_path / "stores.rules"
    rules.write_text(
        "pass look at merge;\n"
        'lint seen in look: report i "a store, in SSA form" :- effect(i), is(i, "may_store");\n'
    )
    enable(rules=[SHIFT_ADD, rules])
    with pytest.warns(WavelogWarning, match="a store, in SSA form") as warnings:
        assert was_measured(compiled())
    assert "dropped" not in str(warnings[0].message)


def test_bad_settings_are_refused_at_once(tmp_path):
    (tmp_path / "bad.rules").write_text("rule")
    with pytest.raises(WavelogError, match="bad.rules"):
        enable(rules=tmp_path / "bad.rules")
    with pytest.raises(FileNotFoundError):
        enable(rules=["missing.rules"])
    with pytest.raises(ValueError, match="effort"):
        enable(effort=4)
    assert not was_measured(compiled())


FAULTS = {
    "Triton's LLVM failed": ("as_compiled", lambda ir, options: ir.replace("ret void", "ret")),
    "does not answer": ("server", lambda cpu: [sys.executable, "-c", "import os; os.abort()"]),
    "exit status 1": ("binary", lambda: "/bin/false"),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_fault_gives_tritons_code_and_one_warning(reason, monkeypatch):
    theirs = compiled()
    enable()
    monkeypatch.setattr(_hook, *FAULTS[reason])
    with pytest.warns(WavelogWarning, match=reason) as warnings:
        assert compiled().kernel == theirs.kernel
    assert len(warnings) == 1


def test_a_triton_without_the_hooks_gives_one_warning(monkeypatch):
    monkeypatch.delattr(triton._C.libtriton.llvm, "translate_mir_to_asm")
    with pytest.warns(WavelogWarning, match="lacks the hooks") as warnings:
        wavelog.triton.enable()
        assert not was_measured(compiled())
    assert len(warnings) == 1
