"""Print what transformers and PEFT make of texts or a picture, with folders that train export wrote.

Arguments: a file of JSON, which lists cases with the folder and the inputs.
"""

import json
import sys
from pathlib import Path
from typing import Any

import peft
import torch
import transformers as tr
from PIL import Image

MODELS = Path(__file__).parents[1] / "pretrained/testdata"


def load(folder: Path, kind: Any) -> Any:
    if not (folder / "adapter_config.json").exists():
        model, report = kind.from_pretrained(folder, output_loading_info=True)
        assert not any(report.values()), report
        return model
    config = tr.AutoConfig.from_pretrained(folder / "base_config.json")
    base = peft.PeftConfig.from_pretrained(str(folder)).base_model_name_or_path
    (base,) = MODELS.glob(f"**/{base.removeprefix('./')}")  # an export names a folder, but not where it lay
    model = kind.from_pretrained(base, config=config, dtype=torch.float32, ignore_mismatched_sizes=True)
    return peft.PeftModel.from_pretrained(model, folder)


def outputs(folder: Path, inputs: list[str], language: bool) -> torch.Tensor:
    if (folder / "preprocessor_config.json").exists():
        prepare = tr.AutoImageProcessor.from_pretrained(folder, backend="pil")
        pixels = prepare([Image.open(file).convert("RGB") for file in inputs], return_tensors="pt")
        return load(folder, tr.AutoModelForImageClassification)(**pixels).logits.softmax(1)
    model = load(folder, tr.AutoModelForCausalLM if language else tr.AutoModelForSequenceClassification)
    tokenizer = tr.AutoTokenizer.from_pretrained(folder)
    logits = [
        model(input_ids=tokenizer(text, truncation=True, return_tensors="pt").input_ids).logits for text in inputs
    ]
    return torch.cat([row[:, -1] if language else row.softmax(1) for row in logits])


def main() -> None:
    cases = json.loads(Path(sys.argv[1]).read_text())
    json.dump([outputs(Path(c["Export"]), c["Inputs"], c["Language"]).flatten().tolist() for c in cases], sys.stdout)


if __name__ == "__main__":
    main()
