"""Writes the peers' copies of the models that inference.py times: ONNX files, and SmolLM2 as GGUF.

Run it with the Python of `scripts/tools.sh pytorch`, with onnx and gguf added, and llama.cpp on the PATH.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import gguf
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_gguf(path: Path) -> None:
    config, tokenizer = (
        json.loads(Path(hf_hub_download(LANGUAGE_MODEL, name)).read_text())
        for name in ("config.json", "tokenizer.json")
    )
    depth, heads, groups = config["num_hidden_layers"], config["num_attention_heads"], config["num_key_value_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(depth)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(groups)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    vocabulary, special = tokenizer["model"]["vocab"], {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types([3 if i in special else 1 for i in range(len(vocabulary))])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, depth)
    for name, weight in load_file(hf_hub_download(LANGUAGE_MODEL, "model.safetensors")).items():
        if count := {"q_proj": heads, "k_proj": groups}.get(name.split(".")[-2]):  # llama.cpp rotates neighbours
            weight = weight.reshape(count, 2, -1, weight.shape[1]).transpose(1, 2).reshape(weight.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    out = Path(sys.argv[1])
    write_gguf(out / "float32.gguf")
    subprocess.run(["llama-quantize", out / "float32.gguf", out / "Q8_0.gguf", "Q8_0"], check=True, capture_output=True)
    for file in ("onnx/model.onnx", "onnx/model_quantized.onnx", "tokenizer.json"):
        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", file), out / Path(file).name)
    for name, network in (
        ("resnet18", timm.create_model("resnet18.a1_in1k", pretrained=True)),
        ("dinov2", transformers.AutoModel.from_pretrained("facebook/dinov2-small")),
    ):
        example = (torch.zeros(1, 3, 224, 224),)
        torch.onnx.export(network.eval(), example, out / f"{name}.onnx", input_names=["pixels"], dynamo=False)


if __name__ == "__main__":
    main()
