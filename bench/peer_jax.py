"""The built-in models in JAX, with the whole step under one jit. See peer.py."""

import functools
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import peer


class Layers:
    """Makes each variable on its first use. Batch norm's new moving averages replace the old in state."""

    def __init__(self, params: dict[str, Any], state: dict[str, Any], key: Any) -> None:
        self.params, self.state, self.key = params, dict(state), key

    def kernel(self, name: str, *shape: int) -> Any:
        if name not in self.params:
            limit = np.prod(shape[:-1]) ** -0.5
            self.params[name] = np.random.default_rng(len(self.params)).uniform(-limit, limit, shape).astype("float32")
        return self.params[name]

    def vector(self, name: str, size: int, value: float) -> Any:
        return self.params.setdefault(name, np.full(size, value, "float32"))

    def dense(self, name: str, x: Any, units: int) -> Any:
        x = x.reshape(len(x), -1)
        return x @ self.kernel(name, x.shape[1], units) + self.vector(name + "/bias", units, 0)

    def conv(self, name: str, x: Any, filters: int, size: int, stride: int) -> Any:
        kernel = self.kernel(name, size, size, x.shape[3], filters)
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", dimension_numbers=layout)

    def conv_norm(self, name: str, x: Any, filters: int, stride: int) -> Any:
        x = self.conv(name, x, filters, 3, stride)
        mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
        self.state[name] = 0.9 * self.state.get(name, 0) + 0.1 * jnp.stack([mean, variance])
        scale = self.vector(name + "/scale", filters, 1) * jax.lax.rsqrt(variance + 1e-5)
        return (x - mean) * scale + self.vector(name + "/offset", filters, 0)


def resnet(nn: Layers, x: Any) -> Any:
    x = jax.nn.relu(nn.conv_norm("stem", x, 16, 1))
    for i, (filters, stride) in enumerate(peer.BLOCKS):
        y = nn.conv_norm(f"{i}b", jax.nn.relu(nn.conv_norm(f"{i}a", x, filters, stride)), filters, 1)
        if stride > 1:
            x = jnp.pad(x[:, ::2, ::2], [(0, 0), (0, 0), (0, 0), (filters // 4, filters // 4)])
        x = jax.nn.relu(x + y)
    return x.mean((1, 2))


def cnn(nn: Layers, x: Any) -> Any:
    for filters in (32, 64):
        x = jax.nn.relu(nn.conv(f"{filters}", x, filters, 5, 1) + nn.vector(f"{filters}/bias", filters, 0))
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    x = jax.nn.relu(nn.dense("hidden", x, 1024))
    return x * jax.random.bernoulli(nn.key, 0.6, x.shape) / 0.6


def mlp(nn: Layers, x: Any) -> Any:
    return jax.nn.relu(nn.dense("hidden2", jax.nn.relu(nn.dense("hidden1", x, 256)), 128))


def main() -> None:
    body = {"resnet": resnet, "cnn": cnn, "mlp": mlp}[sys.argv[1]]
    batch = [jnp.asarray(array) for array in peer.batch()]

    def loss_of(params: dict[str, Any], state: dict[str, Any], count: Any, images: Any, labels: Any) -> Any:
        nn = Layers(params, state, jax.random.key(count))
        logits = nn.dense("logits", body(nn, images), peer.CLASSES)
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean(), nn.state

    @functools.partial(jax.jit, donate_argnums=0)
    def update(carry: Any, images: Any, labels: Any) -> Any:
        params, velocity, state, count = carry
        (loss, state), grads = jax.value_and_grad(loss_of, has_aux=True)(params, state, count, images, labels)
        grads = jax.tree.map(lambda g, p: g + peer.DECAY * p, grads, params)
        velocity = jax.tree.map(lambda v, g: peer.MOMENTUM * v + g, velocity, grads)
        params = jax.tree.map(lambda p, g, v: p - peer.RATE * (g + peer.MOMENTUM * v), params, grads, velocity)
        return (params, velocity, state, count + 1), loss

    params: dict[str, Any] = {}
    _, shapes = jax.eval_shape(lambda images, labels: loss_of(params, {}, 0, images, labels), *batch)
    state = {name: np.zeros(s.shape, "float32") for name, s in shapes.items()}
    carry = jax.device_put((params, jax.tree.map(np.zeros_like, params), state, np.int32(0)))

    def step() -> float:
        nonlocal carry
        carry, loss = update(carry, *batch)
        return float(loss)

    peer.serve(step, sum(p.size for p in params.values()), f"JAX {jax.__version__}")


if __name__ == "__main__":
    main()
