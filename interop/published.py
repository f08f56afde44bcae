"""Print what transformers, sentence-transformers and timm answer with published models, as they are.

Arguments: a file of JSON, which lists cases with the model, the kind of answer and the inputs.
A case with a "Base" is first made from that model, with a random head.
"""

import json
import sys
from pathlib import Path
from typing import Any

import timm
import torch
import transformers as tr
from PIL import Image
from sentence_transformers import SentenceTransformer


def add_head(base: str, folder: str, images: bool) -> None:
    kind: Any = tr.AutoModelForImageClassification if images else tr.AutoModelForSequenceClassification
    model = kind.from_pretrained(base, id2label=dict(enumerate(["low", "mid", "high"])), ignore_mismatched_sizes=True)
    for name, parameter in model.named_parameters():
        if "classifier" in name:
            torch.nn.init.normal_(parameter, std=0.3)
    model.float().save_pretrained(folder)
    preparer: Any = tr.AutoImageProcessor if images else tr.AutoTokenizer
    preparer.from_pretrained(base).save_pretrained(folder)


def classes(logits: torch.Tensor, names: dict[int, str]) -> dict[str, Any]:
    return {"Values": logits.softmax(1).flatten().tolist(), "Classes": [names[i] for i in logits.argmax(1).tolist()]}


def answer(name: str, kind: str, inputs: list[str]) -> dict[str, Any]:
    if kind == "sentence":
        return {"Values": SentenceTransformer(name).encode(inputs).flatten().tolist()}
    if kind == "text":
        model = tr.AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float32)
        tokenizer = tr.AutoTokenizer.from_pretrained(name)
        ids = [tokenizer(text, truncation=True, return_tensors="pt").input_ids for text in inputs]
        return classes(torch.cat([model(input_ids=row).logits for row in ids]), model.config.id2label)
    photos = [Image.open(file).convert("RGB") for file in inputs]
    if kind == "timm":
        network = timm.create_model(("local-dir:" if Path(name).is_dir() else "hf-hub:") + name, pretrained=True).eval()
        prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
        logits = network(torch.stack([prepare(photo) for photo in photos]))
        return classes(logits, {i: str(i) for i in range(logits.shape[1])})
    pixels = tr.AutoImageProcessor.from_pretrained(name, backend="pil")(photos, return_tensors="pt")
    if kind == "pooled":
        trunk = tr.AutoModel.from_pretrained(name, dtype=torch.float32)
        return {"Values": trunk(**pixels).pooler_output.flatten().tolist()}
    model = tr.AutoModelForImageClassification.from_pretrained(name, dtype=torch.float32)
    return classes(model(**pixels).logits, model.config.id2label)


def main() -> None:
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    cases = json.loads(Path(sys.argv[1]).read_text())
    for case in cases:
        if case["Base"]:
            add_head(case["Base"], case["Model"], case["Kind"] == "image")
    json.dump([answer(case["Model"], case["Kind"], case["Inputs"]) for case in cases], sys.stdout)


if __name__ == "__main__":
    main()
