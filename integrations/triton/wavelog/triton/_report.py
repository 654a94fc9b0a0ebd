"""What holds a compiled kernel's registers, and what bounds its loop."""

import html
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._command import WavelogError, as_compiled, binary, run, server
from ._hook import SCHEDULE


@dataclass(frozen=True, repr=False)
class Report:
    """`text` is for a terminal, and `html` is a page with the plot, which a notebook shows."""

    text: str
    html: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        # A frame keeps the page's style and script apart from the notebook's.
        return (
            f"<pre>{html.escape(self.text)}</pre>"
            f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(self.html)}"'
            ' style="width: 100%; height: 720px; border: 0"></iframe>'
        )


def figures(measure: dict[str, Any]) -> str:
    waves = f"{measure['occupancy']} wave{'s' * (measure['occupancy'] != 1)}"
    return f"{waves}, {measure['vgprs']} VGPRs, {measure['spills']} spilled"


def origin(verdict: dict[str, Any] | None) -> str:
    if verdict is None:
        return "Triton's own code, as wavelog was not enabled"
    if verdict["fallback"]:
        return f"Triton's own code: {verdict['fallback']}"
    ours, theirs = verdict["result"], verdict["triton"]
    hit, miss = (f"{ours[it] / theirs[it] - 1:+.1%}" for it in ("time_hit", "time_miss"))
    return (
        f"wavelog's code; Triton's own has {figures(theirs)}\n"
        f"simulated time against that: {hit} on a cache hit, {miss} on a miss"
    )


def schedule(kernel: Any, verdict: dict[str, Any] | None, folder: Path) -> str:
    """The MIR that the register allocator saw."""
    from triton.runtime.cache import get_cache_manager

    if verdict and not verdict["fallback"]:
        path = get_cache_manager(kernel.hash).get_file(SCHEDULE)
        if path is None:
            raise WavelogError(f"{kernel.name} has left Triton's cache; compile it again")
        return Path(path).read_text(encoding="utf-8")
    request = {
        "text": as_compiled(kernel.asm["llir"], kernel.metadata),
        "is_mir": False,
        "options": ["-stop-before=amdgpu-pre-ra-optimizations"],
    }
    answer = json.loads(
        run(folder, *server(kernel.metadata.arch), stdin=json.dumps(request)).stdout
    )
    if answer["text"] is None:
        raise WavelogError(f"Triton's LLVM failed: {answer['errors']}")
    return str(answer["text"])


def latest(kernel: Any) -> Any:
    """A compiled kernel, given that or a function of Triton's that has been launched."""
    if hasattr(kernel, "asm"):
        return kernel
    if hasattr(kernel, "configs"):
        raise WavelogError(
            "an autotuned function has many kernels; pass the one that a launch returns"
        )
    if hasattr(kernel, "device_caches"):
        compiled = [it for cache, *_ in kernel.device_caches.values() for it in cache.values()]
        if not compiled:
            raise WavelogError(f"{kernel.__name__} has not been compiled yet; launch it first")
        return compiled[-1]
    raise TypeError(f"expected a kernel that Triton has compiled, not {type(kernel).__name__}")


def report(kernel: Any) -> Report:
    """Report on what a launch or `triton.compile` returned, with wavelog enabled or not.

    For a `@triton.jit` function, the report is about its latest compilation.
    """
    kernel = latest(kernel)
    if kernel.metadata.target.backend != "hip":
        raise WavelogError(f"{kernel.name} was not compiled for an AMD GPU")
    if "amdgcn" not in kernel.asm or "llir" not in kernel.asm:
        raise WavelogError(f"Triton kept no IR of {kernel.name}; is TRITON_STORE_BINARY_ONLY set?")
    verdict = getattr(kernel.metadata, "wavelog", None)
    with tempfile.TemporaryDirectory(prefix="wavelog-") as name:
        folder, mir = Path(name), f"{kernel.name[:100]}.mir"
        (folder / mir).write_text(schedule(kernel, verdict, folder), encoding="utf-8")
        (folder / "kernel.s").write_text(kernel.asm["amdgcn"], encoding="utf-8")
        options = ["--assembly=kernel.s", f"--dynamic-lds={kernel.metadata.shared}", "--html=page"]
        text = run(folder, binary(), "pressure", mir, *options).stdout
        return Report(f"{text}{origin(verdict)}", (folder / "page").read_text(encoding="utf-8"))
