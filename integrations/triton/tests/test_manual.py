"""The README's lines, the example, and `report`."""

import html
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import triton
import triton.language as tl
import triton_attention as example
import wavelog.triton

ROOT = Path(__file__).resolve().parents[3]


def python(folder, *arguments):
    """With nothing on the PATH, so with no LLVM."""
    environment = os.environ | {"PATH": "", "PYTHONPATH": str(ROOT / "examples")}
    command = [sys.executable, "-B", *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_the_readmes_lines_compile_attention_to_a_code_object(tmp_path):
    lines = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    lines += (
        "import triton_attention\n"
        "kernel = triton_attention.compile_for('gfx942')\n"
        "print(kernel.asm['hsaco'][:4], kernel.metadata.wavelog['fallback'])\n"
    )
    done = python(tmp_path, "-c", lines)
    assert (done.stdout, done.stderr) == ("b'\\x7fELF' None\n", "")


def test_the_command_is_installed():
    command = [Path(sys.executable).with_name("wavelog"), "--version"]
    assert subprocess.check_output(command, text=True).startswith("wavelog ")


def test_the_example_reports_by_python_line(tmp_path):
    done = python(tmp_path, example.__file__, "--cpu", "gfx950")
    assert (done.returncode, done.stderr) == (0, "")
    theirs, ours, _ = re.split(r"code object: \d+ bytes", done.stdout)
    assert "as wavelog was not enabled" in theirs and "wavelog's code" in ours
    for report in (theirs, ours):
        assert re.search(r"hot loop .* from triton_attention.py:\d+", report)
        assert re.search(r"triton_attention.py:\d+ +acc = tl.dot", report)


def test_the_example_says_what_it_needs_to_run(tmp_path):
    done = python(tmp_path, example.__file__)
    assert done.returncode == 2 and "--cpu gfx942 only compiles" in done.stderr


def test_the_example_compares_one_run_of_each(gfx942, monkeypatch, capsys):
    kernels, times = [], iter([2.0, 1.5])

    def compile_only(*arguments, **tiles):
        kernels.append(
            jitted.warmup(*[triton.MockTensor(tl.float16)] * 4, arguments[4], grid=(1,), **tiles)
        )
        return kernels[-1]

    jitted, torch = example.attention, MagicMock(**{"equal.return_value": False})
    monkeypatch.setattr(example, "TILES", {"BM": 32, "BN": 32, "D": 32})
    monkeypatch.setattr(
        example, "attention", MagicMock(**{"__getitem__.return_value": compile_only})
    )
    monkeypatch.setattr(triton.testing, "do_bench", lambda launch, return_mode: next(times))
    assert not example.run_on_gpu(torch, effort=0)
    assert [hasattr(it.metadata, "wavelog") for it in kernels] == [False, True]
    assert "1.500 ms (-25.0%)\nTHE RESULTS DIFFER" in capsys.readouterr().out


@triton.jit
def marked_up(x_ptr):
    at = x_ptr + tl.arange(0, 1024)
    tl.store(at, tl.load(at) + 1)  # </iframe>"<b>


def test_a_notebook_gets_the_plot_in_a_frame(gfx942):
    with pytest.raises(wavelog.triton.WavelogError, match="launch it first"):
        wavelog.triton.report(marked_up)
    marked_up.warmup(triton.MockTensor(tl.float32), grid=(1,))
    shown = wavelog.triton.report(marked_up)._repr_html_()
    assert shown.count("</iframe>") == 1 and "<b>" not in shown
    assert "<svg" in html.unescape(re.search('srcdoc="([^"]*)"', shown)[1])
