"""Writes the fixtures for the data readers, with Pillow, NumPy and TensorFlow.

Run it from anywhere with the Python that `make interop` installs. The Go tests
compare what they read with what those libraries wrote, or read back.
"""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from PIL import Image, ImageOps

HERE = Path(__file__).parent
PHOTOMETRIC = 262
ORIENTATION = 274
ROWS_PER_STRIP = 278


def scene(height: int, width: int) -> Image.Image:
    """Smooth colours with no symmetry, so that any wrong turn or swap shows."""
    y, x = np.meshgrid(np.linspace(0, 1, height), np.linspace(0, 1, width), indexing="ij")
    planes = [250 * x, 30 + 200 * y * y, 128 + 120 * np.cos(2 * x + 3 * y)]
    return Image.fromarray(np.stack(planes, -1).astype(np.uint8))


def as_seen(path: Path) -> Image.Image:
    """What a viewer shows: upright, 8 bits, over white."""
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode.startswith("I"):
        image = Image.fromarray(np.round(np.asarray(image) / 257).astype(np.uint8))
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def write_images() -> None:
    """Each image goes beside NAME.rgb, the pixels that Pillow reads from it."""
    folder = HERE / "images"
    folder.mkdir(exist_ok=True)

    def save(name: str, image: Image.Image, **options: Any) -> None:
        image.save(folder / name, **options)
        (folder / f"{name}.rgb").write_bytes(as_seen(folder / name).tobytes())

    colour = scene(16, 24)
    grey = colour.convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 256 + 77)
    clear = colour.copy()
    clear.putalpha(grey.transpose(Image.Transpose.FLIP_LEFT_RIGHT))
    inks = Image.merge("CMYK", (*colour.split(), grey.point(lambda v: v // 3)))
    for extension in ["jpg", "png", "gif", "bmp", "tiff"]:
        save(f"colour.{extension}", colour)
        save(f"grey.{extension}", grey)
    for extension in ["png", "bmp", "tiff"]:
        save(f"palette.{extension}", colour.quantize(16))
        save(f"grey-1bit.{extension}", grey.convert("1"))
    for extension in ["png", "tiff"]:
        save(f"grey-16bit.{extension}", deep)
        save(f"alpha.{extension}", clear)
    save("grey-alpha.png", clear.convert("LA"))
    save("palette-clear.png", colour.quantize(16), transparency=3)
    save("palette-clear.gif", colour.quantize(16), transparency=3)
    save("animated.gif", colour, save_all=True, append_images=[grey])
    save("progressive.jpg", colour, progressive=True)
    save("cmyk.jpg", inks)
    save("cmyk.tiff", inks)
    save("lzw.tiff", colour, compression="tiff_lzw")
    for compression in ["group3", "group4"]:
        save(f"grey-{compression}.tiff", grey.convert("1"), compression=compression)
        save(f"grey-{compression}-white-0.tiff", grey.convert("1"), compression=compression, tiffinfo={PHOTOMETRIC: 0})
    save("big.tiff", colour, big_tiff=True, tiffinfo={ROWS_PER_STRIP: 5, ORIENTATION: 6})
    save("big-cmyk.tiff", inks, big_tiff=True)
    swapped = Image.frombytes("I;16B", deep.size, np.asarray(deep).astype(">u2").tobytes())
    swapped.save(folder / "grey-big-endian-big.tiff", big_tiff=True)  # which Pillow cannot read back
    (folder / "grey-big-endian-big.tiff.rgb").write_bytes(as_seen(folder / "grey-16bit.tiff").tobytes())
    save("lossless.webp", colour, lossless=True)
    save("alpha.webp", clear, lossless=True)
    save("lossy.webp", colour)
    save("lossy-alpha.webp", clear)
    save("animated.webp", colour, lossless=True, save_all=True, append_images=[grey])
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif[ORIENTATION] = orientation
        save(f"turned-{orientation}.jpg", colour, exif=exif)
        if orientation == 6:
            save("turned.png", colour, exif=exif)
            save("grey-16bit-turned.png", deep, exif=exif)
            save("turned.tiff", colour, exif=exif)
            save("turned.webp", colour, exif=exif, lossless=True)


def write_resized() -> None:
    folder = HERE / "resized"
    folder.mkdir(exist_ok=True)
    noise = np.random.default_rng(1).integers(0, 256, (19, 31, 3), np.uint8)
    Image.fromarray(noise).save(folder / "noise.png")
    exif = Image.Exif()
    exif[ORIENTATION] = 8
    scene(203, 301).save(folder / "photo.jpg", exif=exif)
    for name in ["noise.png", "photo.jpg"]:
        for mode, height, width in [("RGB", 7, 12), ("RGB", 30, 40), ("L", 9, 9)]:
            image = as_seen(folder / name).convert(mode)
            image = image.resize((width, height), Image.Resampling.BILINEAR)
            target = f"{name}.{height}x{width}x{len(mode)}"
            (folder / target).write_bytes(image.tobytes())


def counting(*shape: int) -> NDArray[np.uint8]:
    """Values that the Go tests can work out: the position, modulo 101."""
    return (np.arange(np.prod(shape)) % 101).reshape(shape).astype(np.uint8)


def write_arrays() -> None:
    folder = HERE / "arrays"
    folder.mkdir(exist_ok=True)
    for name in ["u1", "i1", "u2", "i4", "i8", "f2", "f4", "f8"]:
        np.save(folder / f"type-{name}.npy", counting(3, 2, 4).astype(name))
    np.save(folder / "type-big-endian.npy", counting(3, 2, 4).astype(">f4"))
    np.save(folder / "type-fortran.npy", np.asfortranarray(counting(3, 2, 4), "f4"))
    np.save(folder / "negative.npy", np.array([-1, -300], ">i2"))
    np.save(folder / "halves.npy", np.array([-1.5, 6e-8, 65504, np.inf], "f2"))
    np.save(folder / "objects.npy", np.array([{}, 1], object))
    np.save(folder / "structured.npy", np.zeros(2, [("a", "f4"), ("b", "i4")]))

    images, labels = counting(12, 6, 5, 3), np.arange(12) % 3
    grey = counting(12, 6, 5)
    keras: dict[str, Any] = {
        "x_train": grey,
        "y_train": labels,
        "x_test": grey[:4],
        "y_test": labels[:4],
    }
    np.savez(folder / "keras.npz", **keras)
    np.savez_compressed(folder / "unnamed.npz", labels[:, None], images)
    np.savez(
        folder / "channels-first.npz",
        images=images.transpose(0, 3, 1, 2).copy(),
        labels=np.eye(3, dtype="f4")[labels],
        class_names=["ant", "bee", "cat"],
    )
    np.savez(
        folder / "floats.npz",
        X=images.astype("f4") / 255,
        y=np.array(["ant", "bee", "été"])[labels],
    )
    np.savez(
        folder / "regression.npz",
        rooms=counting(12, 4).astype("f8"),
        price=np.arange(12) * 1.5,
        age=np.arange(12),
    )


def feature(value: bytes | list[int] | list[float]) -> Any:
    if isinstance(value, bytes):
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))
    if isinstance(value[0], int):
        return tf.train.Feature(int64_list=tf.train.Int64List(value=value))
    return tf.train.Feature(float_list=tf.train.FloatList(value=value))


def write_records() -> None:
    def save(name: str, rows: list[dict[str, Any]], compression: str = "") -> None:
        path = HERE / "tfrecord" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with tf.io.TFRecordWriter(str(path), compression) as writer:
            for row in rows:
                features = {key: feature(value) for key, value in row.items()}
                example = tf.train.Example(features=tf.train.Features(feature=features))
                writer.write(example.SerializeToString(deterministic=True))

    images = counting(12, 6, 5, 3)
    encoded = [
        {"image/encoded": tf.io.encode_png(image).numpy(), "image/class/label": [i % 3]}
        for i, image in enumerate(images)
    ]
    save("sharded/train-00000-of-00002", encoded[:6])
    save("sharded/train-00001-of-00002", encoded[6:], "GZIP")
    save("sharded/validation-00000-of-00001", encoded[:4])
    size = {"height": [6], "width": [5], "depth": [3]}
    raw = [{"image_raw": image.tobytes(), "label": [i % 3], **size} for i, image in enumerate(images)]
    save("raw.tfrecord.gz", raw, "GZIP")
    vectors = [
        {"readings": row.astype(float).tolist(), "kind": b"ab"[i % 2 :][:1], "id": [i]}
        for i, row in enumerate(counting(12, 4))
    ]
    save("vectors.tfrecord", vectors)


if __name__ == "__main__":
    write_images()
    write_resized()
    write_arrays()
    write_records()
