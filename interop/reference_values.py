"""Prints what Keras computes for the cases in graphbuild's tests of layers, losses and optimizers.

Usage: reference_values.py [nn|opt]. The results are kept in those packages' testdata/keras.json.
"""

import json
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import keras
import numpy as np
import numpy.typing as npt
import tensorflow as tf

Array: TypeAlias = npt.NDArray[Any]
ROWS = 2


def wave(name: str, *shape: int) -> Array:
    """Returns the values that the Go tests give a tensor of this name."""
    steps = np.arange(int(np.prod(shape)))
    return np.sin(0.9 * steps + sum(name.encode())).reshape(shape).astype(np.float32)


def run(layer: Any, names: list[str], *inputs: Array, **options: Any) -> Any:
    """Applies a layer whose weights, in Keras's order, have the given names in Go."""
    layer(*inputs, **options)
    weights = layer.get_weights()
    layer.set_weights([wave(n, *w.shape) for n, w in zip(names, weights, strict=False)] + weights[len(names) :])
    return layer(*inputs, **options)


def layers() -> dict[str, Any]:
    k = keras.layers
    image, sequence, memory = wave("image", ROWS, 4, 5, 2), wave("sequence", ROWS, 3, 4), wave("memory", ROWS, 4, 2)
    padded = k.ZeroPadding2D(1)(image)
    usual, norm = ["kernel", "bias"], ["gamma", "beta"]
    heads = [f"{part}/{name}" for part in ("query", "key", "value", "output") for name in usual]
    visible = np.broadcast_to(memory[:, None, :, 0] > -0.5, (ROWS, 3, 4))
    return {
        "dense": run(k.Dense(3), usual, sequence),
        "conv": run(k.Conv2D(2, 3, 2, "same"), usual, image),
        "conv_centered": run(k.Conv2D(2, 3, 2), usual, padded),
        "conv_dilated": run(k.Conv2D(2, 2, dilation_rate=2), usual, image),
        "conv_dilated_same": run(k.Conv2D(1, 2, padding="same", dilation_rate=3), usual, image),
        "depthwise": run(k.DepthwiseConv2D(3, 2, depth_multiplier=2), usual, padded),
        "transposed": run(k.Conv2DTranspose(1, 3, 2, "same"), usual, image),
        "transposed_valid": run(k.Conv2DTranspose(1, 3, 2), usual, image),
        "transposed_centered": run(k.Conv2DTranspose(1, 3, 2), usual, image)[:, 1:, 1:],
        "max_pool": k.MaxPooling2D(2, padding="same")(image),
        "max_pool_centered": k.MaxPooling2D(3, 2)(k.ZeroPadding2D(1)(image + 2)) - 2,
        "avg_pool": k.AveragePooling2D(3, 2, "same")(image),
        "global_pool": k.GlobalAveragePooling2D()(image),
        "batch_norm": run(k.BatchNormalization(epsilon=1e-5), norm, image, training=True),
        "batch_norm_sequence": run(k.BatchNormalization(epsilon=0.1), norm, sequence, training=True),
        "batch_norm_frozen": run(k.BatchNormalization(epsilon=0.1), norm, image, training=False),
        "layer_norm": run(k.LayerNormalization(epsilon=1e-5), norm, sequence),
        "embedding": run(k.Embedding(4, 2), ["table"], sequence.argmax(-1)),
        "attention": run(k.MultiHeadAttention(2, 2), heads, sequence, sequence, use_causal_mask=True),
        "attention_memory": run(k.MultiHeadAttention(2, 2), heads, sequence, memory, attention_mask=visible),
    }


def losses() -> dict[str, Any]:
    k = keras.losses
    logits, other = 3 * wave("sequence", ROWS, 3, 4), wave("other", ROWS, 3, 4)
    labels = other.argmax(-1)
    smoothed = k.CategoricalCrossentropy(from_logits=True, label_smoothing=0.2)
    return {
        "cross_entropy": k.SparseCategoricalCrossentropy(from_logits=True)(labels, logits),
        "smoothed_weighted": smoothed(np.eye(4)[labels], logits, sample_weight=np.array([1, 3, 0.5, 2])[labels]),
        "soft_cross_entropy": k.CategoricalCrossentropy(from_logits=True)(tf.nn.softmax(other), logits),
        "binary_cross_entropy": k.BinaryCrossentropy(from_logits=True)(np.abs(other), logits),
        "squared_error": k.MeanSquaredError()(other, logits),
        "absolute_error": k.MeanAbsoluteError()(other, logits),
        "huber": k.Huber(delta=1.5)(other, logits),
        "l1": keras.regularizers.L1(0.3)(other),
        "l2": keras.regularizers.L2(0.3)(other),
    }


def trajectory(optimizer: Any, penalty: float = 0) -> Any:
    """Takes six steps down a bowl with a quartic wall, and returns where they end."""
    weights = keras.Variable(np.array([1.0, -2.0, 0.5], np.float32))
    for _ in range(6):
        w = weights.numpy()
        optimizer.apply([tf.constant(w**3 + (w - 0.3) + penalty * w)], [weights])
    return weights.numpy()


def optimizers() -> dict[str, Any]:
    k = keras.optimizers
    schedules: dict[str, Callable[[int], Any]] = {
        "cosine": k.schedules.CosineDecay(0.1, 10),
        "linear": k.schedules.PolynomialDecay(0.1, 10, end_learning_rate=0),
        "staircase": k.schedules.ExponentialDecay(0.1, 4, 0.5, staircase=True),
        # Keras's boundaries are the last step of a piece, counted from 0.
        "piecewise": k.schedules.PiecewiseConstantDecay([2, 7], [0.1, 0.01, 0.05]),
    }
    return {name: [float(schedule(step)) for step in range(12)] for name, schedule in schedules.items()} | {
        "sgd": trajectory(k.SGD(0.05)),
        "momentum": trajectory(k.SGD(0.05, momentum=0.8), penalty=0.1),
        "nesterov": trajectory(k.SGD(0.05, momentum=0.9, nesterov=True)),
        "adam": trajectory(k.Adam(schedules["staircase"], epsilon=1e-8), penalty=0.5),
        "adam_tuned": trajectory(k.Adam(0.1, beta_1=0.5, beta_2=0.9, epsilon=0.1)),
        "adamw": trajectory(k.AdamW(0.1, weight_decay=0.5, epsilon=1e-8)),
    }


def as_json(results: dict[str, Any]) -> str:
    lines = [
        f"{json.dumps(name)}: {json.dumps([round(float(v), 6) for v in np.ravel(values)])}"
        for name, values in results.items()
    ]
    return "{\n" + ",\n".join(lines) + "\n}"


def main() -> None:
    """Prints the stored file of the package that is named, or else both by name."""
    files = {"nn": as_json(layers() | losses()), "opt": as_json(optimizers())}
    print(files[sys.argv[1]] if sys.argv[1:] else json.dumps({name: json.loads(text) for name, text in files.items()}))


if __name__ == "__main__":
    main()
