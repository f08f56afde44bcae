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

SIDE, CLASSES = 28, 10
# Each model's batch. Rows of text are tokens; the small GPT's last is only a target. DINOv2 is frozen.
SHAPES = dict.fromkeys(["resnet", "cnn", "mlp"], (128, SIDE, SIDE, 1)) | {
    "small-gpt": (32, 129),
    "encoder": (16, 48),
    "inverted": (32, 96, 96, 3),
    "resnet50": (16, 224, 224, 3),
    "dinov2": (8, 224, 224, 3),
}
VOCABULARIES = {"small-gpt": 256, "encoder": 30522}
MOMENTUM, DECAY = 0.9, 5e-4
# A real rate would learn the one batch by heart, and its vanishing gradients would slow the peer with denormals.
RATE = 1e-6
# The filters and the stride of each block of ResNet-20.
BLOCKS = [(16, 1), (16, 1), (16, 1), (32, 2), (32, 1), (32, 1), (64, 2), (64, 1), (64, 1)]
# The same of bench/networks' inverted residuals, and of ResNet-50.
INVERTED = [(16, 1), (24, 2), (24, 1), (40, 2), (40, 1), (80, 2), (80, 1), (112, 1)]
BOTTLENECKS = [(64 << stage, 2 if stage and not i else 1) for stage, n in enumerate((3, 4, 6, 3)) for i in range(n)]


def batch(model: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns tokens or standardised images, channels last, and labels."""
    random, shape = np.random.default_rng(1), SHAPES[model]
    labels = random.integers(CLASSES, size=shape[0])
    if model not in VOCABULARIES:
        return random.standard_normal(shape, dtype=np.float32), labels
    tokens = random.integers(VOCABULARIES[model], size=shape)
    return (tokens[:, :-1].copy(), tokens[:, 1:].copy()) if model == "small-gpt" else (tokens, labels)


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
        rate = steps * SHAPES[sys.argv[1]][0] / elapsed
        print(json.dumps({"examples_per_sec": rate, "peak_mb": peak_mb()}), flush=True)
