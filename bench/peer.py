"""What the peer_*.py scripts share: the recipe, the batch, and how they talk to compare.py.

A peer builds the model named by its argument, takes one step and prints a line of JSON. Then, for each number on
standard input, it trains for that many seconds and prints its rate. So `echo 5 | python peer_jax.py mlp` times one.
"""

import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

BATCH, SIDE, CLASSES = 128, 28, 10
MOMENTUM, DECAY = 0.9, 5e-4
# A real rate would learn the one batch by heart, and its vanishing gradients would slow the peer with denormals.
RATE = 1e-6
# The filters and the stride of each block of ResNet-20.
BLOCKS = [(16, 1), (16, 1), (16, 1), (32, 2), (32, 1), (32, 1), (64, 2), (64, 1), (64, 1)]


def batch() -> tuple[np.ndarray, np.ndarray]:
    """Returns standardised images, channels last, and labels."""
    random = np.random.default_rng(1)
    images = random.standard_normal((BATCH, SIDE, SIDE, 1), dtype=np.float32)
    return images, random.integers(CLASSES, size=BATCH)


def peak_mb() -> float:
    """Measures as `train bench` does."""
    status = Path("/proc/self/status")
    if status.exists() and "VmHWM:" in (text := status.read_text()):
        return int(text.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def serve(step: Callable[[], float], parameters: int, version: str) -> None:
    """Answers compare.py. step returns the loss, so that it cannot return before the work is done."""
    step()
    print(json.dumps({"parameters": parameters, "version": version}), flush=True)
    for line in sys.stdin:
        loss = step()  # not timed: the caches are another process's
        began, steps = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - began) < float(line) or steps == 0:
            loss = step()
            steps += 1
        if not np.isfinite(loss):
            sys.exit(f"the loss is {loss}")
        print(json.dumps({"examples_per_sec": steps * BATCH / elapsed, "peak_mb": peak_mb()}), flush=True)
