"""Trains with the plain command on small data sets, and compares each run with always giving the same answer.

It fails if a run diverges, or does not beat the training set's commonest class or mean. Choose defaults with
`--split validation`; the figures to report come from the test split. Flags after -- go to every run.

PUBLIC is a folder with titanic.csv and ames.csv (Kaggle's train.csv files), and flowers/train (flower_photos).
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from defaults_data import MADE_UP, REAL


def labels(path: Path, flags: list[str]) -> Any:
    if path.is_dir():
        return np.array([photo.parent.name for photo in path.glob("*/*")])
    if path.suffix == ".npz":
        return np.load(path)["y"]
    return pd.read_csv(path)[flags[flags.index("--label") + 1]].to_numpy()


def baseline(trained: Any, scored: Any, tag: str) -> float:
    if tag == "rmse":
        return float(np.sqrt(np.mean((scored - trained.mean()) ** 2)))
    classes, counts = np.unique(trained, return_counts=True)
    return float(np.mean(scored != classes[counts.argmax()]))


def train(command: list[str]) -> dict[str, float] | None:
    """Returns the last evaluation, or None if the run failed or any epoch's test loss exploded."""
    with tempfile.TemporaryDirectory() as logdir:
        done = subprocess.run([*command, "--logdir", logdir, "--log-format", "json"], capture_output=True, text=True)
    if done.returncode:
        print(done.stderr.splitlines()[-1], file=sys.stderr)
        return None
    events = [json.loads(line) for line in done.stdout.splitlines()]
    epochs = [event for event in events if event["event"] == "epoch"]
    if not all(float(epoch["eval"]["loss"]) < 10 * max(1, epochs[0]["train"]["loss"]) for epoch in epochs):
        return None
    result: dict[str, float] = epochs[-1]["eval"]
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("public", type=Path)
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--train", default="bin/train")
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", help="names of data sets, with commas between")
    args = parser.parse_intermixed_args()

    failed = False
    print("| data | examples | measure | baseline | mean | worst | diverged |\n" + "| --- " * 7 + "|")
    for name, write in (REAL | MADE_UP).items():
        if args.only and name not in args.only.split(","):
            continue
        with tempfile.TemporaryDirectory() as folder:
            pattern, *flags = write(args.public, Path(folder))
            training, scored = Path(pattern.format("train")), Path(pattern.format(args.split))
            command = [args.train, "--data", str(training), "--eval-data", str(scored), *flags, *args.flags]
            runs = [train([*command, "--seed", str(seed)]) for seed in range(args.seeds)]
            results = [run for run in runs if run]
            tag = "rmse" if results and "rmse" in results[0] else "error"
            trained = labels(training, flags)
            base = baseline(trained, labels(scored, flags), tag)
        errors = [result[tag] for result in results] or [float("inf")]
        diverged = len(runs) - len(results)
        failed = failed or diverged > 0 or max(errors) >= base
        figures = " | ".join(f"{value:.3g}" for value in (base, statistics.mean(errors), max(errors)))
        print(f"| {name} | {len(trained):,} | {tag} | {figures} | {diverged} |", flush=True)
    sys.exit("a run diverged, or did not beat its baseline" if failed else 0)


if __name__ == "__main__":
    main()
