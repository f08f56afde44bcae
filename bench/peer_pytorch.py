"""The models in PyTorch, channels last, with its fused optimizer and attention. See peer.py.

With the further argument "compiled" it uses torch.compile, and with "bfloat16" autocast. With "flops" it only prints
the arithmetic of an example.
"""

import sys

import peer
import pytorch_networks
import torch
from torch import nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode


def conv_norm(inputs: int, filters: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, filters, 3, stride, padding=1, bias=False), nn.BatchNorm2d(filters))


class Block(nn.Module):
    """The basic block, with an identity shortcut."""

    def __init__(self, inputs: int, filters: int, stride: int) -> None:
        super().__init__()
        self.a, self.b = conv_norm(inputs, filters, stride), conv_norm(filters, filters, 1)
        self.added = (filters - inputs) // 2

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.b(self.a(x).relu_())
        if self.added:
            x = functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.added, self.added))
        return y.add_(x).relu_()


def resnet() -> nn.Module:
    layers, inputs = [conv_norm(1, 16, 1), nn.ReLU(inplace=True)], 16
    for filters, stride in peer.BLOCKS:
        layers.append(Block(inputs, filters, stride))
        inputs = filters
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, peer.CLASSES))


def cnn() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 5, padding=2), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 5, padding=2), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(7 * 7 * 64, 1024), nn.ReLU(inplace=True), nn.Dropout(0.4)),
        nn.Linear(1024, peer.CLASSES),
    )


def mlp() -> nn.Module:
    return nn.Sequential(
        *(nn.Flatten(), nn.Linear(peer.SIDE**2, 256), nn.ReLU(inplace=True)),
        *(nn.Linear(256, 128), nn.ReLU(inplace=True)),
        nn.Linear(128, peer.CLASSES),
    )


NETWORKS = {"resnet": resnet, "cnn": cnn, "mlp": mlp} | pytorch_networks.NETWORKS


def build(name: str) -> tuple[nn.Module, torch.optim.Optimizer]:
    model = NETWORKS[name]().to(memory_format=torch.channels_last)
    if name in peer.VOCABULARIES:
        return model, torch.optim.AdamW(model.parameters(), peer.RATE, fused=True)
    optimizer = torch.optim.SGD(
        model.parameters(), peer.RATE, momentum=peer.MOMENTUM, weight_decay=peer.DECAY, nesterov=True, fused=True
    )
    return model, optimizer


def inputs_and_labels(name: str) -> tuple[torch.Tensor, torch.Tensor]:
    inputs, labels = (torch.from_numpy(array) for array in peer.batch(name))
    return inputs.permute(0, 3, 1, 2) if inputs.ndim == 4 else inputs, labels  # channels stay last in memory


def count_flops(name: str) -> float:
    """Counts the products of one example, by direct arithmetic. The backward pass has twice the forward's."""
    inputs = inputs_and_labels(name)[0].to("meta")
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        NETWORKS[name]()(inputs)
    return float(counter.get_total_flops()) / len(inputs) * (1 if name == "dinov2" else 3)


def main() -> None:
    name, compiled, bfloat16 = sys.argv[1], "compiled" in sys.argv, "bfloat16" in sys.argv
    (model, optimizer), (inputs, labels) = build(name), inputs_and_labels(name)

    def loss_of() -> torch.Tensor:
        return functional.cross_entropy(model(inputs).flatten(0, -2), labels.flatten())

    forward = torch.compile(loss_of) if compiled else loss_of

    def step() -> float:
        with torch.inference_mode(name == "dinov2"), torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            loss = forward()
        if loss.requires_grad:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return float(loss.detach())

    peer.serve(step, sum(p.numel() for p in model.parameters()), f"PyTorch {torch.__version__}")


if __name__ == "__main__":
    if sys.argv[2:] == ["flops"]:
        print(count_flops(sys.argv[1]))
    else:
        main()
