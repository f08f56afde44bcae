"""Times `train scalars` against TensorFlow's summary_iterator on a large log.

    python bench/scalars.py --train bin/train

The log has one scalar in each record, as PyTorch and Keras write them, or with --merged five, as the engine does.
We read all of it, with restart rules. summary_iterator reads the first --prefix records, and its time is scaled to
the whole; importing TensorFlow is not counted. It is timed twice: only reading the points, which is the job of
summaries.Scalars, and also writing CSV, which is the job of `train scalars`.
"""

import argparse
import csv
import itertools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def time_peer(path: str, records: int) -> tuple[float, float]:
    """Returns summary_iterator's seconds per byte: reading alone, and with CSV."""
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    import tensorflow as tf

    def events() -> "itertools.islice[tf.compat.v1.Event]":
        return itertools.islice(tf.compat.v1.train.summary_iterator(path), records)

    size = sum(event.ByteSize() + 16 for event in events())
    start = time.perf_counter()
    for event in events():
        for value in event.summary.value:
            _ = (value.tag, event.step, event.wall_time, value.simple_value)
    read = time.perf_counter()
    with open(os.devnull, "w") as sink:
        out = csv.writer(sink)
        for event in events():
            for value in event.summary.value:
                out.writerow((".", value.tag, event.step, event.wall_time, value.simple_value))
    return (read - start) / size, (time.perf_counter() - read) / size


def time_command(command: list[str]) -> tuple[float, float]:
    """Returns a command's seconds and its peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, usage.ru_maxrss * unit / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--train", required=True, help="the train binary")
    parser.add_argument("--megabytes", type=int, default=1000, help="the log's size")
    parser.add_argument("--prefix", type=int, default=300_000, help="the records that summary_iterator reads")
    parser.add_argument("--merged", action="store_true", help="five scalars in each record")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        logdir, tool = f"{scratch}/log", f"{scratch}/scalarlog"
        subprocess.run(["go", "build", "-o", tool, "./scalarlog"], cwd=Path(__file__).parent, check=True)
        write = [tool, f"-dir={logdir}", f"-bytes={args.megabytes * 10**6}", f"-merged={args.merged}"]
        subprocess.run(write, check=True)
        files = sorted(Path(logdir).iterdir())
        size = sum(file.stat().st_size for file in files)
        # In a process of its own: a child's peak memory starts from that of its parent.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            reading, with_csv = (size * rate for rate in pool.apply(time_peer, (str(files[0]), args.prefix)))
        print(f"{size / 1e6:.0f} MB; summary_iterator, scaled from {args.prefix:,} records:")
        print(f"  {reading:.1f} s to read, {with_csv:.1f} s with CSV")
        commands = {"summaries.Scalars": [tool, f"-dir={logdir}", "-read"]}
        for flags in ("--format csv", "--format csv --raw", "--format table", "--format json"):
            commands[f"train scalars {flags}"] = [args.train, "scalars", logdir, *flags.split()]
        print(f"{'':<34}{'seconds':>8}{'peak MB':>9}{'vs reading':>12}{'vs CSV':>8}")
        for name, command in commands.items():
            seconds, peak = time_command(command)
            print(f"{name:<34}{seconds:>8.1f}{peak:>9.0f}{reading / seconds:>11.1f}x{with_csv / seconds:>7.1f}x")


if __name__ == "__main__":
    main()
