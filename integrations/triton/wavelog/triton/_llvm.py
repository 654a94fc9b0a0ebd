"""Triton's LLVM as a server: a line of JSON in, a line of JSON out.

Usage: python -I -S _llvm.py LIBTRITON TRIPLE CPU [FLAG...], in a folder of its own.

A request has the `text` of IR or MIR, `is_mir`, and llc's `options`. The answer has the resulting
`text`, or null, and LLVM's `errors`. Each request runs in a fork, since LLVM's options are global,
and a fault in its input ends the process. Triton's Python is not imported, as that takes longer
than most requests.
"""

import ctypes
import importlib.machinery
import json
import os
import signal
import sys
import threading

TIME_LIMIT = 600
PIPE = "input.mir"


class Llvm:
    def __init__(self, library: str, triple: str, cpu: str, *flags: str) -> None:
        loader = importlib.machinery.ExtensionFileLoader("libtriton", library)
        module = loader.create_module(
            importlib.machinery.ModuleSpec("libtriton", loader, origin=library)
        )
        loader.exec_module(module)
        self.bindings = module.llvm
        self.bindings.init_targets()
        self.parse_options = ctypes.CDLL(library).LLVMParseCommandLineOptions
        # No features, and no fusion beyond what the IR asks for.
        self.target = (triple, cpu, "", list(flags), False)

    def set_options(self, options: list[str]) -> None:
        words = [word.encode() for word in ["llvm", *options]]
        self.parse_options(len(words), (ctypes.c_char_p * len(words))(*words), b"")

    def translate(self, text: str, is_mir: bool, options: list[str]) -> str:
        if not is_mir:
            self.set_options(options)
            return str(self.bindings.translate_to_asm(text, *self.target, False, False))

        # Triton sets where LLVM resumes and which schedulers run, and then opens the file. Ours
        # is a pipe, which holds it there while those options are replaced.
        def feed() -> None:
            with open(PIPE, "w", encoding="utf-8") as pipe:
                self.set_options(options)
                pipe.write(text)

        threading.Thread(target=feed, daemon=True).start()
        return str(self.bindings.translate_mir_to_asm(PIPE, *self.target, False, True))

    def answer(self, text: str, is_mir: bool, options: list[str]) -> dict[str, str | None]:
        with (
            open(os.memfd_create("output"), "w+", encoding="utf-8") as output,
            open(os.memfd_create("errors"), "w+", encoding="utf-8", errors="replace") as errors,
        ):
            child = os.fork()
            if child == 0:
                try:
                    signal.alarm(TIME_LIMIT)
                    os.dup2(errors.fileno(), 1)
                    os.dup2(errors.fileno(), 2)
                    output.write(self.translate(text, is_mir, options))
                    output.flush()
                    os._exit(0)
                except Exception as error:
                    print(f"error: {error}", file=sys.stderr, flush=True)
                finally:
                    os._exit(1)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            output.seek(0)
            errors.seek(0)
            ending = f"{signal.strsignal(-status)}\n" if status < 0 else ""
            return {
                "text": output.read() if status == 0 else None,
                "errors": errors.read() + ending,
            }


def main() -> None:
    llvm = Llvm(*sys.argv[1:])
    os.mkfifo(PIPE)
    for line in sys.stdin.buffer:
        print(json.dumps(llvm.answer(**json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
