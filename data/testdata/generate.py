"""Writes libraries.json: what timm, transformers and torchvision make of some tiny pictures.

Run it with the Python that `scripts/tools.sh pytorch` installs.
"""

import base64
import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image, ImageOps
from timm.data import create_transform
from torchvision.transforms import InterpolationMode, RandomResizedCrop
from torchvision.transforms import functional as F

SIZE = 6
ORIENTATION = 274
RNG = np.random.default_rng(1)

Prepare = Callable[[Image.Image], Any]


def text(pixels: Any) -> str:
    return base64.b64encode(np.asarray(pixels, np.uint8).tobytes()).decode()


def noise(height: int, width: int, mode: str = "RGB") -> Image.Image:
    return Image.fromarray(RNG.integers(0, 256, (height, width, 3), np.uint8)).convert(mode)


def encoded(image: Image.Image, kind: str, orientation: int = 1) -> bytes:
    file, exif = io.BytesIO(), Image.Exif()
    exif[ORIENTATION] = orientation
    image.save(file, kind, exif=exif)
    return file.getvalue()


def timm(name: str, resize: int, squash: bool = False) -> tuple[dict[str, Any], Prepare]:
    mode = "squash" if squash else "center"
    steps = create_transform(SIZE, interpolation=name, crop_pct=SIZE / (resize + 0.5), crop_mode=mode, normalize=False)
    return {"resize": resize, "squash": squash, "filter": name, "round_to_even": True}, steps


def processor(kind: str, name: str, resize: int, **options: Any) -> tuple[dict[str, Any], Prepare]:
    steps = getattr(transformers, f"{kind}ImageProcessorPil")(
        resample=Image.Resampling[name.upper()], do_rescale=False, do_normalize=False, **options
    )
    return {"resize": resize, "squash": kind == "ViT", "filter": name}, lambda image: steps(image).pixel_values[0]


def prepared() -> dict[str, Any]:
    """The sizes leave every remainder of four to be cropped, and both shrink and grow."""
    files = [encoded(noise(*size), "PNG") for size in [(13, 21), (20, 13), (5, 4), (9, 9), (202, 2), (2, 202)]]
    files += [encoded(noise(11, 14, "L"), "PNG"), encoded(noise(40, 56), "JPEG")]
    files += [encoded(noise(9, 14), "PNG", orientation) for orientation in range(2, 9)]
    images = [ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB") for file in files]
    cases = []
    for settings, prepare in [
        timm("bicubic", 7),
        timm("bilinear", 9),
        timm("bicubic", 9, squash=True),
        processor("Bit", "bicubic", 9, size={"shortest_edge": 9}, crop_size={"height": SIZE, "width": SIZE}),
        processor("ConvNext", "bicubic", 7, size={"shortest_edge": SIZE}, crop_pct=0.8),
        processor("ViT", "bilinear", SIZE, size={"height": SIZE, "width": SIZE}),
    ]:
        pixels = [np.asarray(prepare(image)).transpose(1, 2, 0) for image in images]
        cases.append({"preprocessing": {**settings, "size": SIZE, "std": [1, 1, 1]}, "pixels": text(pixels)})
    return {"files": [base64.b64encode(file).decode() for file in files], "prepared": cases}


def augmented() -> dict[str, Any]:
    image = noise(7, 9)
    floats = F.pil_to_tensor(image).float() / 255

    def values(tensor: Any) -> list[float]:
        return [round(value, 5) for value in tensor.permute(1, 2, 0).flatten().tolist()]

    changes = [F.adjust_brightness, F.adjust_contrast, F.adjust_saturation]
    return {
        "pixels": text(image),
        "adjusted": [values(change(floats, 1.4)) for change in changes],
        "cropped": values(F.resized_crop(floats, 1, 2, 5, 6, [7, 9], InterpolationMode.BILINEAR)),
    }


def boxes() -> list[dict[str, Any]]:
    """The mean top, left, height and width of random crops."""
    torch.manual_seed(1)
    cases = []
    for height, width, share in [(375, 500, 0.08), (375, 500, 0.7), (500, 100, 0.5)]:
        image = Image.new("L", (width, height))
        drawn = [RandomResizedCrop.get_params(image, [share, 1], [3 / 4, 4 / 3]) for _ in range(20000)]
        cases.append({"height": height, "width": width, "share": share, "means": np.mean(drawn, 0).round(1).tolist()})
    return cases


if __name__ == "__main__":
    everything = {**prepared(), **augmented(), "boxes": boxes()}
    Path(__file__).with_name("libraries.json").write_text(json.dumps(everything) + "\n")
