"""Times `train bench` beside PyTorch, Keras and JAX, and then against its own stock kernels. `make bench` runs this.

All train the same network on peer.py's batches, on all cores: in float32, and for ours and PyTorch also in mixed
precision. The peers repeat one preloaded batch; ours includes its input pipeline and summaries. They take short turns,
so that the machine's moods touch all alike, and each ratio is the median over the rounds. Tables go to standard
output, and each round to standard error.

A peer stays alive between its turns, so its time to the first step is one measurement, with its files already cached.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import peer

Result = dict[str, Any]

# Each peer's environment. The words after a dash are its script's arguments.
ENVIRONMENTS = dict.fromkeys(
    ["pytorch", "pytorch-compiled", "pytorch-bfloat16", "pytorch-compiled-bfloat16"], "pytorch"
)
ENVIRONMENTS |= {"keras": "tensorflow", "jax": "jax"}
MODELS = list(peer.SHAPES)
CASES = {
    "32x32x3": "--model resnet --input-shape 32x32x3",
    "batch32": "--model resnet --batch-size 32",
    "batch512": "--model resnet --batch-size 512",
    "resnet18": "--model resnet18 --input-shape 128x128x3 --batch-size 32",
    "vgg-center": "--model vgg-center",
    "eval": "--model resnet --eval",
}
# OpenMP's threads spin for 0.2 s after their last work, which would count against the next contender.
SETTLE_SECONDS = 0.25


class Peer:
    """A peer's process, which is idle between its turns."""

    def __init__(self, name: str, model: str, tools: Path, stack: contextlib.ExitStack) -> None:
        self.name = name
        self.log = stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        began = time.perf_counter()
        self.process = subprocess.Popen(
            peer_command(name, model, tools),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
        )
        stack.enter_context(self.process)
        stack.callback(self.process.kill)
        self.start = self.read() | {"first_step_s": time.perf_counter() - began}
        time.sleep(SETTLE_SECONDS)

    def read(self) -> Result:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return dict(json.loads(line))
        self.log.seek(0)
        sys.exit(f"{self.name} failed:\n{self.log.read()}")

    def turn(self, seconds: float) -> Result:
        print(seconds, file=self.process.stdin, flush=True)
        result = self.start | self.read()
        time.sleep(SETTLE_SECONDS)
        return result


def python_of(name: str, tools: Path) -> Path:
    return tools / ENVIRONMENTS[name] / "bin" / "python"


def peer_command(name: str, model: str, tools: Path) -> list[str | Path]:
    script, *mode = name.split("-")
    return [python_of(name, tools), "-B", Path(__file__).with_name(f"peer_{script}.py"), model, *mode]


def our_flags(model: str) -> str:
    batch, *shape = peer.SHAPES[model]
    if shape[0] == peer.SIDE:
        return f"--model {model}"  # on the embedded sample
    made_up = f"--model {model} --batch-size {batch} --input-shape {'x'.join(map(str, shape))}"
    return made_up + (" --freeze=trunk --flip" if model == "dinov2" else "")  # flipping stops it from caching features


def ours(train: Path, flags: str) -> Callable[[float], Result]:
    def turn(seconds: float) -> Result:
        command = [str(train.absolute()), "bench", "--json", "--device", "cpu", "--seconds", str(seconds)]
        done = subprocess.run(command + flags.split(), stdout=subprocess.PIPE)
        if done.returncode:
            sys.exit(f"train bench {flags} failed")
        return dict(json.loads(done.stdout))

    return turn


def race(
    title: str, turns: dict[str, Callable[[float], Result]], rounds: int, seconds: float
) -> dict[str, list[Result]]:
    """Gives each contender a turn in every round. Another one goes first each time."""
    names = list(turns)
    results: dict[str, list[Result]] = {name: [] for name in names}
    for i in range(rounds):
        for name in names[i % len(names) :] + names[: i % len(names)]:
            results[name].append(turns[name](seconds))
        counts = {name: results[name][-1]["parameters"] for name in names}
        if len(set(counts.values())) != 1:
            sys.exit(f"{title}: the networks differ; their parameters number {counts}")
        rates = ", ".join(f"{name} {results[name][-1]['examples_per_sec']:,.0f}" for name in names)
        print(f"{title}, round {i + 1} of {rounds}: {rates}", file=sys.stderr, flush=True)
    return results


def median(results: list[Result], key: str = "examples_per_sec") -> float:
    return float(statistics.median(result[key] for result in results))


def rate(results: list[Result]) -> str:
    rates = [result["examples_per_sec"] for result in results]
    digits = 0 if min(rates) >= 100 else 1
    return f"{median(results):,.{digits}f} ({min(rates):,.{digits}f}-{max(rates):,.{digits}f})"


def speedup(a: list[Result], b: list[Result]) -> str:
    ratios = [x["examples_per_sec"] / y["examples_per_sec"] for x, y in zip(a, b, strict=True)]
    return f"{statistics.median(ratios):.2f}"


def print_row(cells: list[str], widths: list[int]) -> None:
    padded = [cells[0].ljust(widths[0])] + [c.rjust(w) for c, w in zip(cells[1:], widths[1:], strict=True)]
    print("  ".join(padded), flush=True)


def compare_with_peers(model: str, args: argparse.Namespace) -> None:
    with contextlib.ExitStack() as stack:
        turns = {f"graphtrain {p}": ours(args.networks, f"{our_flags(model)} --precision {p}") for p in args.precisions}
        if not args.no_stock:
            turns["graphtrain stock"] = ours(args.networks, our_flags(model) + " --kernels stock")
        turns |= {name: Peer(name, model, args.tools, stack).turn for name in args.peers}
        results = race(model, turns, args.rounds, args.seconds)

    fastest = max(args.peers, key=lambda name: median(results[name]))
    quickest, smallest = (min(median(results[name], key) for name in args.peers) for key in ("first_step_s", "peak_mb"))
    in_float32 = [name for name in args.peers if "bfloat16" not in name]
    fastest_float32 = max(in_float32, key=lambda name: median(results[name]), default=None)
    versions = ", ".join(dict.fromkeys(results[name][0]["version"] for name in args.peers))
    best = results[f"graphtrain {args.precisions[0]}"]
    first = best[0]
    print(f"\n{model}: {first['parameters']:,} parameters; {first['machine']}; {versions}")
    print(f"The median of {args.rounds} rounds of {args.seconds:g} s. The fastest peer is {fastest}.")
    print(f"In float32 it is {fastest_float32}.")
    flops = float(subprocess.check_output([*peer_command("pytorch", model, args.tools), "flops"]))
    print(f"By direct arithmetic, ours is {flops * median(best) / 1e9:.0f} GFLOP/s.")
    widths = [25, 26, 9, 9, 10, 10, 7, 10]
    header = ["", "examples/s (range)", "/ fastest", "/ float32", "first step", "/ quickest", "peak MB", "/ smallest"]
    print_row(header, widths)
    for name, its in results.items():
        start, peak = median(its, "first_step_s"), median(its, "peak_mb")
        float32 = speedup(its, results[fastest_float32]) if fastest_float32 else "-"
        costs = [f"{start:.2f} s", f"{start / quickest:.2f}", f"{peak:.0f}", f"{peak / smallest:.2f}"]
        print_row([name, rate(its), speedup(its, results[fastest]), float32, *costs], widths)


def compare_with_stock(args: argparse.Namespace) -> None:
    widths = [max(len(CASES[case]) for case in args.cases), 22, 22, 5]
    print(f"\nOur kernels against --kernels stock, in examples/s: the median of {args.case_rounds} rounds.")
    print_row(["", "default (range)", "stock (range)", "ratio"], widths)
    for case in args.cases:
        flags = CASES[case]
        turns = {"default": ours(args.train, flags), "stock": ours(args.train, flags + " --kernels stock")}
        default, stock = race(case, turns, args.case_rounds, args.seconds).values()
        print_row([flags, rate(default), rate(stock), speedup(default, stock)], widths)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tools", type=Path, required=True, help="holds the environments tensorflow, pytorch and jax")
    parser.add_argument("--train", type=Path, required=True, help="the train program")
    parser.add_argument("--networks", type=Path, required=True, help="the program of bench/networks")
    parser.add_argument("--no-stock", action="store_true", help="leave our stock kernels out of the first tables")
    parser.add_argument("--models", nargs="*", choices=MODELS, default=MODELS, help="give none to leave the peers out")
    parser.add_argument("--precisions", nargs="+", default=["mixed", "float32"], help="ours (default mixed float32)")
    parser.add_argument("--peers", nargs="+", choices=list(ENVIRONMENTS), default=list(ENVIRONMENTS))
    parser.add_argument("--cases", nargs="*", choices=list(CASES), default=list(CASES), help="of the second table")
    parser.add_argument("--rounds", type=int, default=5, help="against the peers (default 5)")
    parser.add_argument("--case-rounds", type=int, default=3, help="of the second table (default 3)")
    parser.add_argument("--seconds", type=float, default=2, help="of each turn (default 2)")
    args = parser.parse_args()
    if min(args.rounds, args.case_rounds, args.seconds) <= 0:
        parser.error("--rounds, --case-rounds and --seconds must be above 0")
    for program in [args.train, args.networks, *(python_of(name, args.tools) for name in args.peers if args.models)]:
        if not os.access(program, os.X_OK):
            parser.error(f"{program} is missing; `make bench` installs all that is needed")
    return args


def main() -> None:
    args = parse_arguments()
    if args.models:
        for name in {name.split("-")[0] for name in args.peers}:  # so that no first step waits for the disk
            with contextlib.ExitStack() as stack:
                Peer(name, "mlp", args.tools, stack)
    for model in args.models:
        compare_with_peers(model, args)
    if args.cases:
        compare_with_stock(args)


if __name__ == "__main__":
    main()
