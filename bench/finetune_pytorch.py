"""The recipe of `train --pretrained timm/NAME --tune all` in timm and PyTorch. bench/finetune.py runs it.

It is as fast as we know how to make it: channels-last, a fused optimizer, and images decoded in the training process,
since a worker would only compete for the same cores and hold a second copy of PyTorch. It evaluates after each epoch
and saves one checkpoint at the end. The last line of its output is the test accuracy.
"""

import argparse
import math
import sys
import tempfile
from pathlib import Path

import timm
import torch
from torch.nn import functional
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

BATCH, RATE, TRUNK_SHARE, WARMUP, CROP = 16, 0.01, 0.1, 0.1, 0.4


def rate_share(step: int, total: int) -> float:
    """Rises over the warm-up, and then falls along a cosine. Steps count from 1."""
    warmup = math.floor(WARMUP * total + 0.5)
    if step < warmup:
        return step / warmup
    return (1 + math.cos(math.pi * max(0, step - 1 - warmup) / max(1, total - warmup))) / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="has the folders train and val")
    parser.add_argument("--pretrained", required=True)
    parser.add_argument("--epochs", type=int, required=True)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    training = ImageFolder(args.photos / "train")
    model = timm.create_model(f"hf-hub:{args.pretrained}", pretrained=True, num_classes=len(training.classes))
    model = model.to(memory_format=torch.channels_last)
    config = timm.data.resolve_model_data_config(model)
    filtering = transforms.InterpolationMode(config["interpolation"])
    training.transform = transforms.Compose(
        [
            transforms.RandomResizedCrop(config["input_size"][1], (CROP, 1), interpolation=filtering),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(config["mean"], config["std"]),
        ]
    )
    test = ImageFolder(args.photos / "val", timm.data.create_transform(**config))

    head = list(model.get_classifier().parameters())
    trunk = [p for p in model.parameters() if all(p is not q for q in head)]
    groups = [{"params": head, "lr": RATE}, {"params": trunk, "lr": RATE * TRUNK_SHARE}]
    optimizer = torch.optim.AdamW(groups, weight_decay=0, fused=True)
    steps = math.ceil(len(training) / BATCH)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: rate_share(done + 1, args.epochs * steps))

    for epoch in range(1, args.epochs + 1):
        model.train()
        batches = [rows.tolist() for rows in torch.randperm(len(training)).tensor_split(steps)]
        for images, labels in DataLoader(training, batch_sampler=batches):
            loss = functional.cross_entropy(model(images.contiguous(memory_format=torch.channels_last)), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
        model.eval()
        right = 0
        with torch.inference_mode():
            for images, labels in DataLoader(test, BATCH):
                right += int((model(images.contiguous(memory_format=torch.channels_last)).argmax(1) == labels).sum())
        print(f"epoch {epoch}: test accuracy {right / len(test):.4f}", file=sys.stderr, flush=True)
    with tempfile.TemporaryFile() as checkpoint:
        torch.save(model.state_dict(), checkpoint)
    print(right / len(test))


if __name__ == "__main__":
    main()
