"""h5nmt's training speed against a close rival's, with the two taking turns update by update.

    python -m scripts.bench.speed.paired WORK --corpus MULTI30K_TOK --earlier CHECKOUT

This resolves differences that are smaller than the noise between whole runs. The rivals are earlier
(the h5nmt in that checkout), glibc (h5nmt without its allocator settings) and bf16. The other flags
are those of training.py.
"""

import shutil
import subprocess
import sys
import time
from contextlib import ExitStack

from scripts.bench.lib.common import CHECKOUT, mean_ratio, python_of
from scripts.bench.speed import training

IN_TURNS = """
import sys
from transformer.tools.main import run
from transformer.training.trainer import Trainer
step = Trainer.step
def step_and_wait(*arguments):
    step(*arguments)
    print(flush=True)
    input()
Trainer.step = step_and_wait
run()
"""
GLIBC_ALONE = "from transformer.backends.cpu import allocator; allocator._IS_GLIBC = False"


def main(cleanup: ExitStack) -> None:
    parser = training.arguments(["earlier", "glibc", "bf16"])
    parser.add_argument("--precision", default="fp32")
    args = parser.parse_args()
    data, config = training.workload(args)
    processes = {}
    for name in ["h5nmt", *args.against]:
        out = args.work / name
        python = python_of(args.earlier if name == "earlier" else CHECKOUT)
        shutil.rmtree(out, ignore_errors=True)
        program = GLIBC_ALONE * (name == "glibc") + IN_TURNS
        command = [*python, "-c", program, "train", data, "--out", out, "--config", config]
        command += ["--set", f"precision={'bf16' if name == 'bf16' else args.precision}"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        processes[name] = cleanup.enter_context(subprocess.Popen(command, bufsize=0, **pipes))
        cleanup.callback(processes[name].kill)
        processes[name].stdout.readline()
    seconds: dict[str, list[float]] = {name: [] for name in processes}
    for number in range(1, args.warmup + args.updates):
        for name, process in list(processes.items())[:: (-1) ** number]:
            time.sleep(0.05)  # for the other's threads to stop spinning
            began = time.perf_counter()
            process.stdin.write(b"\n")
            if not process.stdout.readline():
                sys.exit(f"{name} has failed; see {args.work / name / 'train.log'}")
            if number >= args.warmup:
                seconds[name].append(time.perf_counter() - began)
    for name in args.against:
        print(f"h5nmt ÷ {name}: {mean_ratio(seconds[name], seconds['h5nmt'])}")


if __name__ == "__main__":
    with ExitStack() as stack:
        main(stack)
