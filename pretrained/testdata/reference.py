"""Says what timm and transformers compute, for the tests of package pretrained and for `make interop`.

    reference.py tiny DIR           makes the tiny random models of this folder, each with its reference
    reference.py record DIR NAME    writes the reference of a real model; more pairs may follow
    reference.py exported DIR NAME  loads DIR/export, and prints what it does as JSON; more pairs may follow

A reference is reference.safetensors (images, labels, a new head, and the features and logits)
and stepped.safetensors (all weights after one step of SGD).
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers as tr
from PIL import Image
from safetensors.torch import load_file, save_file
from timm.models._hub import save_config_for_hf

CLASSES = 5


class Peer:
    """A classifier of either library, with its preprocessing."""

    def __init__(self, source: str, classes: int | None = None) -> None:
        folder = Path(source).is_dir()
        self.is_timm = source.startswith("timm/") or folder and not Path(source, "preprocessor_config.json").exists()
        self.prepare: Callable[[Image.Image], torch.Tensor]
        if self.is_timm:
            self.model = timm.create_model(("local-dir:" if folder else "hf-hub:") + source, pretrained=True)
            if classes:
                self.model.reset_classifier(classes)
            settings = timm.data.resolve_model_data_config(self.model)
            self.prepare = timm.data.create_transform(**settings)
            self.mean, self.std = settings["mean"], settings["std"]
            self.head = self.model.get_classifier()
            self.names = self.model.pretrained_cfg.get("label_names")
            self.faults: list[str] = []  # timm loads strictly
            return
        changes = {"num_labels": classes, "ignore_mismatched_sizes": True} if classes else {}
        self.model, report = tr.AutoModelForImageClassification.from_pretrained(
            source, dtype=torch.float32, output_loading_info=True, **changes
        )
        self.faults = [str(fault) for faults in report.values() for fault in faults]
        processor = tr.AutoImageProcessor.from_pretrained(source, backend="pil")
        self.prepare = lambda image: processor(image, return_tensors="pt").pixel_values[0]
        self.mean, self.std = processor.image_mean, processor.image_std
        self.head = [m for m in self.model.classifier.modules() if isinstance(m, torch.nn.Linear)][0]
        self.names = [self.model.config.id2label[i] for i in range(self.model.config.num_labels)]

    def logits(self, images: torch.Tensor) -> torch.Tensor:
        """Takes bytes of shape [batch, height, width, 3]."""
        pixels = (images / 255 - torch.tensor(self.mean)) / torch.tensor(self.std)
        output = self.model(pixels.permute(0, 3, 1, 2).contiguous())
        return output if self.is_timm else output.logits

    def save_weights(self, path: Path) -> None:
        if self.is_timm:
            save_file(self.model.state_dict(), path)
            return
        with tempfile.TemporaryDirectory() as folder:  # only this gives the names that files have
            self.model.save_pretrained(folder)
            shutil.copyfile(Path(folder, "model.safetensors"), path)


def photo(height: int, width: int) -> torch.Tensor:
    """Returns random shapes of several sizes."""
    layers = [torch.rand(1, 3, cells, cells) for cells in (2, 7, 30, 100)]
    total = sum(torch.nn.functional.interpolate(layer, (height, width), mode="bilinear") for layer in layers)
    return ((total[0].permute(1, 2, 0) - 2) * 120 + 128).clamp(0, 255).byte()


def record(source: str, out: Path, count: int, rate: float) -> None:
    torch.manual_seed(0)
    peer = Peer(source, CLASSES)
    for parameter in peer.head.parameters():
        torch.nn.init.normal_(parameter, std=peer.head.in_features**-0.5)
    size = peer.prepare(Image.new("RGB", (50, 40))).shape[1]
    images, labels = torch.stack([photo(size, size) for _ in range(count)]), torch.arange(count)
    values = {"images": images, "labels": labels.int(), "rate": torch.tensor(rate)}
    values |= {"logits/kernel": peer.head.weight.T.clone(), "logits/bias": peer.head.bias.clone()}

    hook = peer.head.register_forward_pre_hook(lambda _, inputs: values.update(features=inputs[0]))
    peer.model.eval()
    with torch.no_grad():
        values["logits"] = peer.logits(images)
    hook.remove()
    save_file({name: value.detach().contiguous() for name, value in values.items()}, out / "reference.safetensors")

    peer.model.train()
    torch.nn.functional.cross_entropy(peer.logits(images), labels).backward()
    torch.optim.SGD(peer.model.parameters(), lr=rate).step()
    peer.save_weights(out / "stepped.safetensors")


def prepare_as_stated(image: Image.Image, stated: dict[str, Any]) -> torch.Tensor:
    """Follows the documentation of pretrained.Preprocessing."""
    resize, size = stated["resize"], stated["size"]
    sides = [resize if stated.get("squash") else resize * side // min(image.size) for side in image.size]
    left, top = (round((side - size) / 2) if stated.get("round_to_even") else (side - size) // 2 for side in sides)
    image = image.resize((sides[0], sides[1]), Image.Resampling[stated["filter"].upper()])
    pixels = np.asarray(image.crop((left, top, left + size, top + size)))
    return torch.tensor((pixels - np.array(stated["mean"])) / np.array(stated["std"])).permute(2, 0, 1)


def exported(source: str, out: Path) -> dict[str, Any]:
    torch.manual_seed(0)
    peer = Peer(str(out / "export"))
    stated = json.loads((out / "preprocessing.json").read_text())
    pictures = [Image.fromarray(photo(*shape).numpy()) for shape in [(240, 320), (333, 250), (263, 500), (90, 67)]]
    peer.model.eval()
    with torch.no_grad():
        logits = peer.logits(load_file(out / "images.safetensors")["images"])
    return {
        "Logits": logits.flatten().tolist(),
        "Names": peer.names,
        "Faults": peer.faults,
        "PixelError": max(
            float((prepare(picture) - prepare_as_stated(picture, stated)).abs().max())
            for prepare in (peer.prepare, Peer(source).prepare)
            for picture in pictures
        ),
    }


def randomised(model: torch.nn.Module) -> torch.nn.Module:
    """Leaves no weight at 0 or 1, where a mix-up would not show."""
    for name, value in model.state_dict().items():
        if name.endswith("running_var") or value.ndim == 1 and name.endswith(("weight", "lambda1")):
            value.uniform_(0.5, 1.5)
        elif value.is_floating_point():
            value.normal_(std=value[0].numel() ** -0.5 if name.endswith("weight") else 0.3)
    return model


def save_timm(out: Path, name: str, dtype: torch.dtype, settings: dict[str, Any], **arguments: Any) -> None:
    model = randomised(timm.create_model(name, num_classes=3, pretrained_cfg_overlay=settings, **arguments))
    save_config_for_hf(model, out / "config.json", model_args=arguments)
    save_file(model.to(dtype).state_dict(), out / "model.safetensors")


def save_transformers(out: Path, model: Any, dtype: torch.dtype, processor: Any, shard: str = "1GB") -> None:
    randomised(model).to(dtype).save_pretrained(out, max_shard_size=shard)
    processor.save_pretrained(out)


def make_tiny(root: Path) -> None:
    # This size gives the shortcuts odd sides. On even ones with so few channels, oneDNN's AVX2 code
    # computes a wrong gradient for a strided 1×1 kernel, in TensorFlow and in channels-last PyTorch alike.
    small = {"input_size": (3, 36, 36), "test_input_size": None}
    encoder = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 4}
    imagenet = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
    makers: dict[str, Callable[[Path], None]] = {
        "timm-resnet-basic": lambda out: save_timm(
            out, "resnet18.a1_in1k", torch.float16, small, layers=[1, 2, 1, 1], channels=[4, 4, 6, 8]
        ),
        "timm-resnet-bottleneck": lambda out: save_timm(
            out, "resnet50.tv_in1k", torch.bfloat16, small, layers=[2, 1, 1, 1], channels=[2, 3, 4, 4]
        ),
        "timm-vit": lambda out: save_timm(
            out,
            "vit_tiny_patch16_224",
            torch.float16,
            {"input_size": (3, 16, 16), "crop_mode": "squash"},
            img_size=16,
            patch_size=4,
            embed_dim=16,
            depth=2,
            num_heads=2,
            mlp_ratio=1.5,
        ),
        "resnet-basic": lambda out: save_transformers(
            out,
            tr.ResNetModel(tr.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic")),
            torch.bfloat16,
            tr.ConvNextImageProcessor(size={"shortest_edge": 22}),
        ),
        "resnet-bottleneck-shards": lambda out: save_transformers(
            out,
            tr.ResNetForImageClassification(tr.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[2, 1])),
            torch.float32,
            tr.ConvNextImageProcessor(size={"shortest_edge": 24}, **imagenet),
            shard="10KB",
        ),
        "vit": lambda out: save_transformers(
            out,
            tr.ViTModel(tr.ViTConfig(image_size=16, intermediate_size=24, **encoder)),
            torch.float16,
            tr.ViTImageProcessor(size={"height": 16, "width": 16}),
        ),
        "dinov2": lambda out: save_transformers(
            out,
            tr.Dinov2Model(tr.Dinov2Config(image_size=28, mlp_ratio=2, **encoder)),
            torch.float16,
            tr.BitImageProcessor(size={"shortest_edge": 21}, crop_size={"height": 18, "width": 18}, **imagenet),
        ),
    }
    for name, make in makers.items():
        torch.manual_seed(1)
        shutil.rmtree(root / name, ignore_errors=True)
        (root / name / "reference").mkdir(parents=True)
        make(root / name)
        record(str(root / name), root / name / "reference", count=3, rate=0.1)


def main(command: str, *arguments: str) -> None:
    pairs = [(name, Path(out)) for out, name in zip(arguments[::2], arguments[1::2], strict=False)]
    if command == "tiny":
        make_tiny(Path(arguments[0]))
    elif command == "record":
        for name, out in pairs:
            record(name, out, count=2, rate=0.001)
    elif command == "exported":
        print(json.dumps([exported(name, out) for name, out in pairs]))
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
