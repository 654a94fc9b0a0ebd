"""How long the language server takes from an edit to its diagnostics."""

import json
import os
import subprocess
import time
from pathlib import Path
from statistics import median
from typing import IO, Any

from harness import ROOT, Bench, Failed, run, table

GOAL_MILLISECONDS = 50
# On the way it has syntax errors, and unknown names for which the checker looks for suggestions.
TYPED = "rule typed: must_keep(i, i, cpu()) :- i: V_LSHL_ADD_U32_e64(src0: %x), is_pure(i);"


def send(pipe: IO[bytes], **message: object) -> None:
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    pipe.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
    pipe.flush()


def receive(pipe: IO[bytes]) -> Any:
    length = int(pipe.readline().removeprefix(b"Content-Length:"))
    pipe.readline()
    return json.loads(pipe.read(length))


def keystrokes() -> list[str]:
    """The rule after each letter, as it is first typed, and as its opcode is typed again."""
    start, end = TYPED.index("V_"), TYPED.index("(src0")
    retyped = [TYPED[:at] + TYPED[end:] for at in range(start + 1, end + 1)]
    return [TYPED[:at] for at in range(1, len(TYPED))] + retyped


def latencies(binary: Path, path: Path) -> tuple[list[float], float]:
    """The seconds that each edit waits, and the server's CPU time in all."""
    text, uri, seconds = path.read_text(), path.as_uri(), []
    server = subprocess.Popen([binary, "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert server.stdin and server.stdout
    with server.stdin as pipe:
        send(pipe, id=1, method="initialize", params={"capabilities": {}})
        receive(server.stdout)
        send(pipe, method="initialized", params={})
        opened = {"uri": uri, "languageId": "wavelog", "version": 0, "text": text}
        send(pipe, method="textDocument/didOpen", params={"textDocument": opened})
        receive(server.stdout)
        for version, typed in enumerate(keystrokes(), 1):
            edit = {
                "textDocument": {"uri": uri, "version": version},
                "contentChanges": [{"text": text + typed}],
            }
            start = time.perf_counter()
            send(pipe, method="textDocument/didChange", params=edit)
            diagnostics = receive(server.stdout)["params"]["diagnostics"]
            seconds.append(time.perf_counter() - start)
            if bool(diagnostics) == (typed == TYPED):
                raise Failed(f"{len(diagnostics)} diagnostics for `{typed}`")
    _, server.returncode, usage = os.wait4(server.pid, 0)
    return seconds, usage.ru_utime + usage.ru_stime


def editor(bench: Bench) -> None:
    """The time from a keystroke in a standard rule file to its diagnostics."""
    start_up = median(run("llc-22", "--version").seconds for _ in range(5))
    largest = max(ROOT.glob("rules/*.rules"), key=lambda it: it.stat().st_size)

    def row(path: Path) -> list[str]:
        seconds, in_all = latencies(bench.binary, path)
        busy = in_all / len(seconds)
        times = [f"{1000 * it:.1f}" for it in (median(seconds), max(seconds), busy)]
        return [path.name, *times, f"{busy / start_up:.2f}"]

    # An edit of the first file has all the others checked in full.
    paths = sorted({largest, ROOT / "rules/mir.rules"})
    header = ["keystroke in", "median ms", "slowest ms", "CPU ms", "of llc's start-up"]
    title = f"Diagnostics; the goal is {GOAL_MILLISECONDS} ms in {largest.name}"
    table(title, header, bench.each("editor", paths, row, jobs=1))
