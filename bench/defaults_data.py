"""The data sets of bench/defaults.py. Each is written as a training, a validation and a test split."""

import gzip
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw
from sklearn import datasets

SPLITS = ("train", "validation", "test")
FASHION = Path(__file__).parent.parent / "third_party" / "fashionmnist"

# A writer takes the folder of public data and its own folder, and returns its flags, with {} for a split's name.
Writer = Callable[[Path, Path], list[str]]


def divide(count: int, training: int) -> list[Any]:
    """Gives training its examples, and halves the rest."""
    order = np.random.default_rng(0).permutation(count)
    return [order[:training], *np.array_split(order[training:], 2)]


def write_table(folder: Path, frame: Any, label: str, training: int) -> list[str]:
    for split, rows in zip(SPLITS, divide(len(frame), training), strict=True):
        frame.iloc[rows].to_csv(folder / f"{split}.csv", index=False)
    return [str(folder / "{}.csv"), "--label", label]


def write_images(folder: Path, images: Any, labels: Any, training: int) -> list[str]:
    for split, rows in zip(SPLITS, divide(len(images), training), strict=True):
        np.savez(folder / f"{split}.npz", x=images[rows], y=labels[rows])
    return [str(folder / "{}.npz")]


def from_sklearn(load: Callable[..., Any], training: int) -> Writer:
    return lambda _, folder: write_table(folder, load(as_frame=True).frame, "target", training)


def from_csv(name: str, label: str, training: int) -> Writer:
    return lambda public, folder: write_table(folder, pd.read_csv(public / name), label, training)


def digits(_: Path, folder: Path) -> list[str]:
    bunch = datasets.load_digits()
    return write_images(folder, (bunch.images * 15).astype("uint8"), bunch.target, 600)


def fashion(_: Path, folder: Path) -> list[str]:
    def read(name: str, header: int) -> Any:
        return np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), "uint8", offset=header)

    images, labels = read("train-images-idx3-ubyte.gz", 16), read("train-labels-idx1-ubyte.gz", 8)
    flags = write_images(folder, images.reshape(-1, 28, 28)[:1500], labels[:1500], 500)
    return [*flags, "--class-names", "top,trouser,pullover,dress,coat,sandal,shirt,sneaker,bag,boot"]


def flowers(public: Path, folder: Path) -> list[str]:
    for kind in sorted((public / "flowers" / "train").iterdir()):
        photos = sorted(kind.glob("*.jpg"))
        for split, rows in zip(SPLITS, divide(149, 49), strict=True):
            (folder / split / kind.name).mkdir(parents=True)
            for row in rows:
                shutil.copy(photos[row], folder / split / kind.name)
    return [str(folder / "{}")]


def drawn(count: int) -> tuple[Any, Any, Any]:
    """Draws a disc or a square on noise, and returns the pictures, which shape each has, and its size."""
    rng = np.random.default_rng(0)
    discs, sizes, pictures = rng.integers(0, 2, count), rng.integers(8, 16, count), []
    for disc, size in zip(discs, sizes, strict=True):
        ground = np.clip(rng.integers(40, 200, 3) + rng.normal(0, 20, (24, 24, 3)), 0, 255)
        picture, (left, top) = Image.fromarray(ground.astype("uint8")), rng.integers(0, 8, 2)
        draw = ImageDraw.Draw(picture)
        (draw.ellipse if disc else draw.rectangle)([left, top, left + size, top + size], fill=(250, 60 * disc, 0))
        pictures.append(np.asarray(picture))
    return np.stack(pictures), discs, sizes


def shapes(_: Path, folder: Path) -> list[str]:
    pictures, discs, _sizes = drawn(500)
    return write_images(folder, pictures, discs, 100)


def sizes(_: Path, folder: Path) -> list[str]:
    pictures, _discs, sides = drawn(700)
    return [*write_images(folder, pictures, sides.astype("float32"), 300), "--task", "regression"]


def made_up(make: Callable[[Any, int], tuple[Any, Any]], training: int) -> Writer:
    def write(_: Path, folder: Path) -> list[str]:
        x, y = make(np.random.default_rng(0), training + 1000)
        return write_table(folder, pd.DataFrame(x).add_prefix("x").assign(y=y).round(4), "y", training)

    return write


def line(rng: Any, count: int) -> tuple[Any, Any]:
    x = rng.normal(size=(count, 1))
    return x, 2 * x[:, 0] + 1


def skewed(rng: Any, count: int) -> tuple[Any, Any]:
    x = rng.lognormal(0, 1.2, (count, 6))
    return x, 1000 * (x[:, 0] * np.sqrt(x[:, 1]) + x[:, 2] + rng.standard_t(3, count))


def friedman(_: Any, count: int) -> tuple[Any, Any]:
    return datasets.make_friedman1(count, noise=1, random_state=0)


def clusters(_: Any, count: int) -> tuple[Any, Any]:
    shares = [0.5, 0.2, 0.1, 0.1, 0.1]
    return datasets.make_classification(count, 20, n_informative=10, n_classes=5, weights=shares, random_state=0)


REAL: dict[str, Writer] = {
    "wine": from_sklearn(datasets.load_wine, 100),
    "cancer": from_sklearn(datasets.load_breast_cancer, 300),
    "titanic": from_csv("titanic.csv", "Survived", 500),
    "diabetes": from_sklearn(datasets.load_diabetes, 250),
    "ames": from_csv("ames.csv", "SalePrice", 1000),
    "digits": digits,
    "fashion": fashion,
    "flowers": flowers,
}
MADE_UP: dict[str, Writer] = {
    "line": made_up(line, 100),
    "skewed": made_up(skewed, 2000),
    "friedman": made_up(friedman, 10_000),
    "clusters": made_up(clusters, 3000),
    "shapes": shapes,
    "sizes": sizes,
}
