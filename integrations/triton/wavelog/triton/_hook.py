"""The hook in Triton's table of stages. Whatever goes wrong in it, Triton's own code is used."""

import hashlib
import json
import os
import tempfile
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._command import WavelogError, as_compiled, binary, run, server

# The schedule behind a kernel, in its folder of Triton's cache. Only `report` reads it.
SCHEDULE = "wavelog.mir"

Stage = Callable[[Any, dict[str, Any]], Any]
FileName = str | os.PathLike[str]


class WavelogWarning(RuntimeWarning):
    """Something unexpected happened, and Triton's own code may have been used."""


@dataclass(frozen=True)
class Settings:
    effort: int
    # The name and the content of each file, as they were when the key was made.
    rules: list[tuple[str, bytes]]

    def key(self) -> str:
        digest = hashlib.sha256(repr(self).encode())
        for file in [binary(), *sorted(Path(__file__).parent.glob("*.py"))]:
            digest.update(file.read_bytes())
        return f"wavelog-{digest.hexdigest()}"

    def arguments(self, folder: Path) -> list[str]:
        arguments = [f"--effort={self.effort}"]
        for number, (name, content) in enumerate(self.rules):
            (folder / str(number)).mkdir()
            (folder / str(number) / name).write_bytes(content)
            arguments.append(f"--rules={number}/{name}")
        return arguments


class Hook:
    """Stands in `knobs.runtime.add_stages_inspection_hook`, in front of what stood there."""

    def __init__(self, settings: Settings, key: str) -> None:
        from triton import knobs
        from triton.backends.amd.compiler import HIPBackend

        self.settings, self.key, self.is_on = settings, key, True
        self.previous = knobs.runtime.add_stages_inspection_hook
        self.plain_hash = HIPBackend.hash

    def install(self) -> None:
        from triton import knobs
        from triton.backends.amd.compiler import HIPBackend

        # The hook's own key would change every target's entries on disk, and not the autotuner's.
        def keyed_hash(backend: Any) -> str:
            is_on = self.is_on and knobs.runtime.add_stages_inspection_hook is not None
            return str(self.plain_hash(backend)) + self.key * is_on

        HIPBackend.hash = self.keyed_hash = keyed_hash
        knobs.runtime.add_stages_inspection_hook = self

    def remove(self) -> None:
        """A later hook may call this one, which then only passes the call on."""
        from triton import knobs
        from triton.backends.amd.compiler import HIPBackend

        self.is_on = False
        if knobs.runtime.add_stages_inspection_hook is self:
            knobs.runtime.add_stages_inspection_hook = self.previous
        if HIPBackend.hash is self.keyed_hash:
            HIPBackend.hash = self.plain_hash

    def __call__(self, *arguments: Any) -> Any:
        # Chained hooks pass their own defaults on.
        if not arguments or arguments[0] is None:
            on_disk, in_memory = self.previous() if self.previous else ("", "")
            return on_disk, f"{in_memory}{self.key}" if self.is_on else in_memory
        backend, stages, options = arguments[:3]
        # Wrapped first, so that another hook's changes to the IR and the assembly still hold.
        if self.is_on and backend.target.backend == "hip":
            stages["amdgcn"] = self.after(stages["amdgcn"], backend, options)
        return self.previous(*arguments) if self.previous else None

    def after(self, tritons_stage: Stage, backend: Any, options: Any) -> Stage:
        def stage(ir: str, metadata: dict[str, Any]) -> Any:
            assembly = tritons_stage(ir, metadata)
            try:
                assembly, verdict, remarks = self.improve(ir, assembly, metadata, backend, options)
            except Exception as error:
                verdict, remarks = {"fallback": str(error)}, f"Triton's own code is used: {error}"
            metadata["wavelog"] = verdict
            if remarks:
                warnings.warn(f"{metadata.get('name')}: {remarks}", WavelogWarning, stacklevel=3)
            return assembly

        return stage

    def improve(
        self, ir: str, reference: str, metadata: dict[str, Any], backend: Any, options: Any
    ) -> tuple[str, dict[str, Any], str]:
        """The assembly to use, the figures behind that choice, and wavelog's warnings."""
        from triton.runtime.cache import get_cache_manager

        refuse_other_pipelines()
        with tempfile.TemporaryDirectory(prefix="wavelog-") as name:
            folder = Path(name)
            (folder / "kernel.ll").write_text(as_compiled(ir, options), encoding="utf-8")
            (folder / "triton.s").write_text(reference, encoding="utf-8")
            done = run(
                folder,
                binary(),
                "triton",
                "kernel.ll",
                "triton.s",
                f"--dynamic-lds={metadata['shared']}",
                *self.settings.arguments(folder),
                "--",
                *server(options.arch),
            )
        answer = json.loads(done.stdout)
        if answer["assembly"] is not None:
            # The assembler is from Triton's other copy of LLVM, and must not fail later.
            backend.make_hsaco(answer["assembly"], dict(metadata), options)
            get_cache_manager(metadata["hash"]).put(answer["mir"].encode(), SCHEDULE)
        return answer["assembly"] or reference, answer["verdict"], done.stderr.strip()


def refuse_other_pipelines() -> None:
    """With these, Triton's code is not what its LLVM would ordinarily make of the IR."""
    from triton import knobs

    changes = {
        "TRITON_SWAP_MIR": knobs.amd.swap_mir,
        "TRITON_ENABLE_ASAN": knobs.compilation.enable_asan,
        "another code generator": knobs.amd.codegen_path,
        "DISABLE_LLVM_OPT": os.environ.get("DISABLE_LLVM_OPT", "").lower()
        not in ("", "0", "false", "off"),
    }
    for name, is_set in changes.items():
        if is_set:
            raise WavelogError(f"{name} is set")


def require_hooks() -> None:
    import triton
    from triton._C import libtriton

    try:
        _ = triton.knobs.runtime.add_stages_inspection_hook, libtriton.llvm.translate_mir_to_asm
        server("gfx942")
    except (AttributeError, ImportError) as error:
        why = f"Triton {triton.__version__} lacks the hooks of 3.9 ({error})"
        raise WavelogError(why) from error


_hook: Hook | None = None


def enable(*, effort: int = 1, rules: FileName | Iterable[FileName] = ()) -> None:
    """Send every later compilation for an AMD GPU through wavelog.

    `effort`, from 0 to 3, is how long to search. `rules` are files to add to the standard rules;
    they are read now. A second call replaces the settings of the first.
    """
    global _hook
    if type(effort) is not int or not 0 <= effort <= 3:
        raise ValueError(f"effort must be 0, 1, 2 or 3, not {effort!r}")
    paths = [Path(it) for it in ([rules] if isinstance(rules, str | os.PathLike) else rules)]
    settings = Settings(effort, [(path.name, path.read_bytes()) for path in paths])
    try:
        require_hooks()
        key = settings.key()
    except (ImportError, OSError, WavelogError) as error:
        warnings.warn(f"Triton's own code is used: {error}", WavelogWarning, stacklevel=2)
        return
    if paths:
        run(Path(), binary(), "rules", "check", "--", *paths)
    disable()
    _hook = Hook(settings, key)
    _hook.install()


def disable() -> None:
    """Leave later compilations to Triton."""
    global _hook
    if _hook:
        _hook.remove()
    _hook = None
