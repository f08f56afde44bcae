"""Makes the folders of `sentence/`, which turn the tiny BERT into models of sentence-transformers.

Each holds the files that differ from the tiny BERT's, and in expected.json the library's vectors for some texts.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer

HERE = Path(__file__).parent
TEXTS = ["The card I ordered 12 days ago hasn't come.", "Thanks!"]


def save(name: str, modules: list[Any], **settings: Any) -> None:
    out, bert = HERE / "sentence" / name, HERE / "text/bert"
    shutil.rmtree(out, ignore_errors=True)
    encoder = Transformer(str(bert), max_seq_length=20, model_kwargs={"dtype": torch.float32})
    encoder.tokenizer.pad_token = "[UNK]"
    SentenceTransformer(modules=[encoder, *modules], **settings).save(str(out), create_model_card=False)
    vectors = SentenceTransformer(str(out)).encode(TEXTS)
    (out / "expected.json").write_text(json.dumps({"texts": TEXTS, "vectors": vectors.flatten().tolist()}) + "\n")
    for file in "config.json", "model.safetensors", "tokenizer.json":
        (out / file).unlink()


if __name__ == "__main__":
    torch.manual_seed(0)
    save("first", [Pooling(16, "cls"), Normalize()], prompts={"query": "Ask: "}, default_prompt_name="query")
    unbiased = Dense(8, 6, bias=False, activation_function=None)
    save("dense", [Pooling(16, ("max", "mean", "mean_sqrt_len_tokens")), Dense(48, 8), Normalize(), unbiased])
