"""The built-in models in Keras on TensorFlow, with oneDNN on, as one tf.function a step. See peer.py."""

import os
import sys
from typing import Any

import peer

# TensorFlow reads these as it loads.
os.environ.update(TF_ENABLE_ONEDNN_OPTS="1", TF_CPP_MIN_LOG_LEVEL="3", KERAS_BACKEND="tensorflow")

import keras  # noqa: E402
import tensorflow as tf  # noqa: E402
from keras import layers  # noqa: E402


def conv_norm(x: Any, filters: int, stride: int) -> Any:
    x = layers.Conv2D(filters, 3, stride, padding="same", use_bias=False)(x)
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5)(x)


def resnet(x: Any) -> Any:
    x = keras.ops.relu(conv_norm(x, 16, 1))
    for filters, stride in peer.BLOCKS:
        y = conv_norm(keras.ops.relu(conv_norm(x, filters, stride)), filters, 1)
        if stride > 1:
            x = keras.ops.pad(x[:, ::2, ::2, :], [(0, 0), (0, 0), (0, 0), (filters // 4, filters // 4)])
        x = keras.ops.relu(x + y)
    return layers.GlobalAveragePooling2D()(x)


def cnn(x: Any) -> Any:
    for filters in (32, 64):
        x = layers.MaxPooling2D(2)(layers.Conv2D(filters, 5, padding="same", activation="relu")(x))
    return layers.Dropout(0.4)(layers.Dense(1024, activation="relu")(layers.Flatten()(x)))


def mlp(x: Any) -> Any:
    return layers.Dense(128, activation="relu")(layers.Dense(256, activation="relu")(layers.Flatten()(x)))


def main() -> None:
    body = {"resnet": resnet, "cnn": cnn, "mlp": mlp}[sys.argv[1]]
    inputs = keras.Input((peer.SIDE, peer.SIDE, 1))
    model = keras.Model(inputs, layers.Dense(peer.CLASSES)(body(inputs)))
    weights = model.trainable_variables
    optimizer = keras.optimizers.SGD(peer.RATE, momentum=peer.MOMENTUM, nesterov=True, weight_decay=peer.DECAY)
    optimizer.build(weights)

    @tf.function
    def update(images: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(images, training=True)))
        optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    batch = [tf.constant(array) for array in peer.batch()]
    parameters = sum(int(tf.size(w)) for w in weights)
    peer.serve(lambda: float(update(*batch)), parameters, f"Keras {keras.__version__} on TensorFlow {tf.__version__}")


if __name__ == "__main__":
    main()
