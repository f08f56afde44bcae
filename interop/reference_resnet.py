"""Trains ResNet-20 in Python TensorFlow, in float64, from the weights and settings in a JSON file.

Prints the batches, each step's loss and the last weights. The network is written here, with no fused op.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

MOMENTUM, DECAY, NORM_MOMENTUM, EPSILON = 0.9, 5e-4, 0.9, 1e-5


class ResNet:
    def __init__(self, weights: dict[str, Any]) -> None:
        self.variables = {name: tf.Variable(array(w), trainable="moving" not in name) for name, w in weights.items()}
        # The last forward pass's batch statistics, and how near to 0 it had the input of a ReLU.
        self.statistics: dict[str, Any] = {}
        self.margin = 0.0

    def relu(self, x: Any) -> Any:
        self.margin = min(self.margin, float(np.abs(x).min()))
        return tf.nn.relu(x)

    def conv(self, name: str, x: Any, stride: int = 1) -> Any:
        v = self.variables
        x = tf.nn.conv2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), v[name + "/conv/kernel"], stride, "VALID")
        mean, variance = tf.nn.moments(x, [0, 1, 2])
        count = int(np.prod(x.shape[:3]))
        self.statistics[name + "/norm/moving_mean"] = mean
        self.statistics[name + "/norm/moving_variance"] = variance * count / (count - 1)
        return (x - mean) / tf.sqrt(variance + EPSILON) * v[name + "/norm/gamma"] + v[name + "/norm/beta"]

    def loss(self, images: Any, labels: Any) -> Any:
        self.margin = np.inf
        x = self.relu(self.conv("stem/a", images))
        for stage in (1, 2, 3):
            for block in (1, 2, 3):
                name, stride = f"stage{stage}/block{block}", 2 if stage > 1 and block == 1 else 1
                y = self.conv(name + "/b", self.relu(self.conv(name + "/a", x, stride)))
                added = (y.shape[3] - x.shape[3]) // 2
                x = self.relu(y + tf.pad(x[:, ::stride, ::stride], [[0, 0], [0, 0], [0, 0], [added, added]]))
        logits = tf.reduce_mean(x, [1, 2]) @ self.variables["logits/kernel"] + self.variables["logits/bias"]
        return -tf.reduce_mean(tf.gather(tf.nn.log_softmax(logits), labels, batch_dims=1))


def array(tensor: dict[str, Any]) -> Any:
    return np.array(tensor["values"], np.float32).astype(np.float64).reshape(tensor["shape"])


def main() -> None:
    given = json.loads(Path(sys.argv[1]).read_text())
    model = ResNet(given["weights"])
    trained = [v for v in model.variables.values() if v.trainable]
    velocities = [tf.Variable(tf.zeros_like(v)) for v in trained]
    random = np.random.default_rng(20)
    steps = []
    for rate in given["rates"]:
        while True:
            images = random.standard_normal(given["shape"], np.float32).astype(np.float64)
            labels = random.integers(10, size=len(images))
            with tf.GradientTape() as tape:
                loss = model.loss(images, labels)
            if model.margin >= given["margin"]:
                break
        for name, value in model.statistics.items():
            moving = model.variables[name]
            moving.assign(NORM_MOMENTUM * moving + (1 - NORM_MOMENTUM) * value)
        for variable, velocity, gradient in zip(trained, velocities, tape.gradient(loss, trained), strict=True):
            decayed = gradient + DECAY * variable
            velocity.assign(MOMENTUM * velocity + decayed)
            variable.assign_sub(rate * (decayed + MOMENTUM * velocity))
        steps.append({"images": images.ravel().tolist(), "labels": labels.tolist(), "loss": float(loss)})
    weights = {name: v.numpy().ravel().tolist() for name, v in model.variables.items()}
    json.dump({"steps": steps, "weights": weights}, sys.stdout)


if __name__ == "__main__":
    main()
