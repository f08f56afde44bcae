"""The built-in models in PyTorch, channels last, with its fused optimizer. See peer.py."""

import sys

import peer
import torch
from torch import nn
from torch.nn import functional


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


def build(name: str) -> tuple[nn.Module, torch.optim.Optimizer]:
    model = {"resnet": resnet, "cnn": cnn, "mlp": mlp}[name]().to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(
        model.parameters(), peer.RATE, momentum=peer.MOMENTUM, weight_decay=peer.DECAY, nesterov=True, fused=True
    )
    return model, optimizer


def main() -> None:
    model, optimizer = build(sys.argv[1])
    images, labels = (torch.from_numpy(array) for array in peer.batch())
    images = images.permute(0, 3, 1, 2)  # channels stay last in memory

    def step() -> float:
        loss = functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    peer.serve(step, sum(p.numel() for p in model.parameters()), f"PyTorch {torch.__version__}")


if __name__ == "__main__":
    main()
