"""These tests need the installed package and Triton; tools/test-triton provides both."""

import sys
import warnings
from pathlib import Path

import pytest
import triton
import wavelog.triton
from triton.backends.compiler import GPUTarget

ROOT = Path(__file__).resolve().parents[3]
sys.path += [str(ROOT / "benches"), str(ROOT / "examples")]


@pytest.fixture(autouse=True)
def clean_triton(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "1")
    monkeypatch.setattr(triton.knobs.runtime, "add_stages_inspection_hook", None)
    warnings.simplefilter("error", wavelog.triton.WavelogWarning)
    yield
    wavelog.triton.disable()


class Driver:
    """As much of a GPU as a launch needs in order to compile."""

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("hip", "gfx942", 64)


@pytest.fixture
def gfx942(monkeypatch):
    monkeypatch.setattr(triton.runtime.driver, "_active", Driver())
