"""Print what timm or transformers makes of image files, with a folder that train export wrote.

Arguments: a file of JSON, which lists cases with the folder and the files.
"""

import json
import sys
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from PIL import Image


def logits_and_names(folder: str, images: list[Any]) -> tuple[torch.Tensor, list[str]]:
    if Path(folder, "preprocessor_config.json").exists():
        model = transformers.AutoModelForImageClassification.from_pretrained(folder)
        inputs = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")(images, return_tensors="pt")
        return model(**inputs).logits, [model.config.id2label[i] for i in range(model.config.num_labels)]
    model = timm.create_model("local-dir:" + folder, pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return model(torch.stack([prepare(image) for image in images])), model.pretrained_cfg.get("label_names")


def main() -> None:
    results = []
    for case in json.loads(Path(sys.argv[1]).read_text()):
        logits, names = logits_and_names(case["Export"], [Image.open(file).convert("RGB") for file in case["Files"]])
        values = logits.softmax(1) if logits.shape[1] > 1 else logits
        results.append({"values": values.flatten().tolist(), "names": names})
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
