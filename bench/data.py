"""Times the data pipeline, as ratios within one run.

1. resnet on 60,000 small JPEG files, against the same images in memory.
2. The loader alone on 60,000 and on 600,000 files, with the cache full.
3. The loader against PyTorch's DataLoader with Pillow, on photo-sized JPEG files.

Run it from the top of the checkout, with a Python that has PyTorch and Pillow.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.utils.data import DataLoader, Dataset

Figures = dict[str, float]
SIDE = 224
PHOTO_BATCH = 32


def texture(rng: np.random.Generator, height: int, width: int) -> Image.Image:
    """Detail at several scales, so that it compresses about as a photograph does."""
    total = rng.normal(128, 5, (height, width, 1)).repeat(3, 2)
    for scale, strength in [(64, 0.7), (16, 0.3), (4, 0.2)]:
        shape = (height // scale + 2, width // scale + 2, 3)
        coarse = Image.fromarray(rng.integers(0, 256, shape, np.uint8))
        total += strength * (np.asarray(coarse.resize((width, height))) - 128.0)
    return Image.fromarray(total.clip(0, 255).astype(np.uint8))


def link_copies(originals: list[Path], folder: Path, count: int) -> None:
    """Fills ten class folders with hard links, which cost no space."""
    for label in range(10):
        (folder / str(label)).mkdir(parents=True)
    for i in range(count):
        os.link(originals[i % len(originals)], f"{folder}/{i % 10}/{i:06}.jpg")


def write_small(work: Path, count: int) -> None:
    sheet = np.asarray(texture(np.random.default_rng(1), 28, 28 + count).convert("L"))
    images = np.stack([sheet[:, i : i + 28] for i in range(count)])
    np.savez(work / "small.npz", x=images, y=np.arange(count) % 10)
    paths = [work / "small" / str(i % 10) / f"{i:06}.jpg" for i in range(count)]
    for path, image in zip(paths, images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path, quality=90)
    link_copies(paths, work / "tenfold", 10 * count)


def write_photos(folder: Path, height: int, width: int) -> None:
    rng = np.random.default_rng(2)
    originals = [folder.with_suffix(f".{i}.jpg") for i in range(4)]
    for path in originals:
        texture(rng, height, width).save(path, quality=90)
    link_copies(originals, folder, 4000)


def run(*command: object) -> Figures:
    """Runs a program that prints JSON."""
    figures: Figures = json.loads(subprocess.check_output([str(c) for c in command]))
    return figures


class Photos(Dataset[NDArray[np.uint8]]):
    """What torchvision's ImageFolder and Resize do, less the conversion to floats."""

    def __init__(self, folder: Path, draft: bool) -> None:
        self.paths, self.draft = sorted(folder.glob("*/*.jpg")), draft

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> NDArray[np.uint8]:
        with Image.open(self.paths[index]) as image:
            if self.draft:
                image.draft("RGB", (SIDE, SIDE))
            pixels = image.convert("RGB")
        return np.array(pixels.resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def time_pytorch(folder: Path, draft: bool, seconds: float) -> Figures:
    loader = DataLoader(
        Photos(folder, draft),
        PHOTO_BATCH,
        shuffle=True,
        num_workers=torch.get_num_threads(),
        multiprocessing_context="fork",
    )
    # Starting the workers is not counted: the clock starts at their first batches.
    batches = iter(loader)
    for _ in range(loader.num_workers):
        next(batches)
    start, examples = time.perf_counter(), 0
    for batch in batches:
        examples += len(batch)
        if time.perf_counter() - start >= seconds:
            break
    return {"examples_per_sec": examples / (time.perf_counter() - start)}


def compare(title: str, rounds: int, runs: dict[str, Callable[[], Figures]]) -> None:
    """Interleaves the runs, and prints medians and ratios to the first."""
    results = [{name: once() for name, once in runs.items()} for _ in range(rounds)]
    first = next(iter(runs))
    print(title)
    for name in runs:
        ratio = statistics.median(r[name]["examples_per_sec"] / r[first]["examples_per_sec"] for r in results)
        medians = [
            f"{key} {statistics.median(r[name][key] for r in results):.1f}"
            for key in ["examples_per_sec", "open_s", "index_mb", "peak_mb"]
            if key in results[0][name]
        ]
        print(f"  {name:<30} {ratio:5.2f}x  {', '.join(medians)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", default="bin/train", help="the train program")
    parser.add_argument("--files", type=int, default=60_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=2, help="for one timing")
    parser.add_argument("--only", choices=["resnet", "tenfold", "photos"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="graphtrain-bench-") as name:
        work = Path(name)
        loader = [str(work / "dataload"), f"-for={args.seconds}s"]
        subprocess.run(["go", "build", "-o", loader[0], "./bench/dataload"], check=True)
        if args.only != "photos":
            write_small(work, args.files)
        if args.only in (None, "resnet"):
            seconds = f"--seconds={2 * args.seconds}"
            bench = partial(run, args.train, "bench", "--model=resnet", "--json", seconds)
            compare(
                f"resnet on {args.files:,} images of 28x28",
                args.rounds,
                {
                    "in memory": partial(bench, "--data", work / "small.npz"),
                    "JPEG files, no cache": partial(bench, "--data", work / "small", "--cache-mb=-1"),
                },
            )
        if args.only in (None, "tenfold"):
            small = partial(run, *loader, "-cache-mb=1")
            compare(
                "the loader alone, with the cache full",
                args.rounds,
                {
                    f"{args.files:,} files": partial(small, work / "small"),
                    f"{10 * args.files:,} files": partial(small, work / "tenfold"),
                },
            )
        if args.only in (None, "photos"):
            flags = ["-cache-mb=-1", f"-image-size={SIDE}", f"-batch-size={PHOTO_BATCH}"]
            for height, width in [(375, 500), (1200, 1600)]:
                folder = work / f"photos-{width}"
                write_photos(folder, height, width)
                peer = partial(time_pytorch, folder, seconds=args.seconds)
                compare(
                    f"JPEG files of {width}x{height} to {SIDE}x{SIDE}, no cache",
                    args.rounds,
                    {
                        "PyTorch with Pillow": partial(peer, False),
                        "the same, with Image.draft": partial(peer, True),
                        "graphtrain": partial(run, *loader, *flags, folder),
                    },
                )


if __name__ == "__main__":
    main()
