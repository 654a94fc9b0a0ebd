"""The plug-in in a plain llc, and what `compile` costs at its least effort."""

import json

from harness import Bench, Failed, Kernel, Run, run, table

# The check of finished code adds a wait where llc has dropped one.
IDLE = "--passes=none --no-check"


def plugin(bench: Bench) -> None:
    """No pass changes no byte, llc repeats `compile`'s result, and the CPU time of both."""
    load = f"-load-pass-plugin={bench.wavelog('plugin').stdout.strip()}"

    def seconds(kernel: Kernel) -> tuple[float, float, float, float]:
        def hosted(flags: str) -> Run:
            llc = ("llc-22", "-O3", f"-mcpu={kernel.cpu}", "-o=-", load, kernel.path)
            return run("env", f"WAVELOG_FLAGS={flags} {kernel.launch}", *llc)

        plain, idle, quick = kernel.llc(kernel.path), hosted(IDLE), hosted("--effort=0")
        if idle.stdout != plain.stdout:
            raise Failed("the plug-in changed the code with no pass")
        output = bench.file(kernel, "quick.s")
        options = ("--effort=0", kernel.launch, "--json", "-o", output)
        compiled = bench.wavelog("compile", kernel.path, *options)
        is_repaired = json.loads(compiled.stdout)["functions"][0]["repaired"]
        if warning := idle.stderr or ("" if is_repaired else quick.stderr):
            raise Failed(warning.splitlines()[0])
        if output.read_text() != quick.stdout:
            raise Failed("llc with the plug-in and `compile` differ")
        return plain.seconds, idle.seconds, quick.seconds, compiled.seconds

    rows = bench.each("plugin", bench.kernels, seconds)
    if rows:
        llc, *others = (sum(column) for column in zip(*rows, strict=True))
        names = ("llc, --passes none", "llc, --effort 0", "compile --effort 0")
        shares = ([name, f"{total / llc:.2f}"] for name, total in zip(names, others, strict=True))
        table(f"The plug-in on {len(rows)} kernels", ["", "CPU time against llc's"], shares)
