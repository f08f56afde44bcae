"""Says what transformers computes for models of text, for the tests of package pretrained and for `make interop`.

    reference.py tiny DIR [NAME...] makes the tiny random models of this folder, each with its reference
    reference.py record DIR NAME    writes the reference of a real model; more pairs may follow

A reference is reference.safetensors (padded tokens, their lengths, a new head or the greedy continuation of the
first text, and the logits) and stepped.safetensors (all weights after one step of SGD).
"""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers as tr
from safetensors.torch import save_file

CLASSES, CONTINUED = 5, 12
TEXTS = ["The card I ordered 12 days ago hasn't come, and I'd like to know why.", "Thanks!", "Où est mon café?"]
TOKENIZERS = Path(__file__).parents[3] / "internal/tokenizer/testdata"


def record(source: str, out: Path, rate: float) -> None:
    torch.manual_seed(0)
    language = tr.AutoConfig.from_pretrained(source).model_type in ("gpt2", "llama", "qwen2", "qwen3")
    if language:
        model = tr.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    else:
        model = tr.AutoModelForSequenceClassification.from_pretrained(source, dtype=torch.float32, num_labels=CLASSES)
    model.eval()  # for no dropout
    rows = [torch.tensor(ids) for ids in tr.AutoTokenizer.from_pretrained(source)(TEXTS).input_ids]
    padding = 0 if language else model.config.pad_token_id
    tokens, lengths = torch.nn.utils.rnn.pad_sequence(rows, True, padding), torch.tensor([len(row) for row in rows])
    mask = torch.arange(tokens.shape[1]) < lengths[:, None]
    values = {"tokens": tokens.int(), "lengths": lengths.int(), "rate": torch.tensor(rate)}
    if language:
        result = model(tokens, attention_mask=mask, labels=tokens.where(mask, -100))
        values["logits"] = result.logits[torch.arange(len(rows)), lengths - 1]
        text = model.generate(tokens[:1], attention_mask=mask[:1], max_new_tokens=CONTINUED, do_sample=False)
        values["continuation"] = text[0, tokens.shape[1] :].int()
    else:
        modules = sorted(model.named_modules(), key=lambda named: named[0].startswith("classifier"))
        last_two = [module for _, module in modules if isinstance(module, torch.nn.Linear)][-2:]
        for name, layer in zip(("pooler", "logits"), last_two, strict=True):
            for parameter in layer.parameters():
                torch.nn.init.normal_(parameter, std=layer.in_features**-0.5)
            values[name + "/kernel"] = layer.weight.T.clone()
            if layer.bias is not None:
                values[name + "/bias"] = layer.bias.clone()
        if model.config.model_type == "modernbert":
            values["pooler_norm/gamma"] = model.head.norm.weight.clone()
        result = model(tokens, attention_mask=mask, labels=torch.arange(len(rows)))
        values |= {"logits": result.logits, "labels": torch.arange(len(rows)).int()}
    save_file({name: value.detach().contiguous() for name, value in values.items()}, out / "reference.safetensors")

    result.loss.backward()
    torch.optim.SGD(model.parameters(), lr=rate).step()
    with tempfile.TemporaryDirectory() as folder:  # only this gives the names that files have
        model.save_pretrained(folder)
        shutil.copyfile(Path(folder, "model.safetensors"), out / "stepped.safetensors")


def make_tiny(root: Path, only: tuple[str, ...]) -> None:
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 96}
    ends = {"bos_token_id": None, "eos_token_id": 0}
    llama = sizes | ends | {"intermediate_size": 24, "num_attention_heads": 4, "num_key_value_heads": 2}
    scaled = {
        "rope_type": "llama3",
        "rope_theta": 100.0,
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
    }
    scaled["original_max_position_embeddings"] = 32  # so that one pair is kept, one is mixed and the rest are slowed
    modern = sizes | {
        "intermediate_size": 12,
        "num_hidden_layers": 3,
        "global_attn_every_n_layers": 2,
        "local_attention": 8,
    }
    modern |= dict.fromkeys(["bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 0)
    small, tied = llama | {"num_hidden_layers": 1}, {"tie_word_embeddings": True}
    kinds: dict[str, tuple[Any, str, dict[str, Any]]] = {
        "bert": (tr.BertModel, "uncased", sizes | {"intermediate_size": 24}),
        "distilbert": (tr.DistilBertForMaskedLM, "cased", sizes | {"hidden_dim": 24}),
        "roberta": (tr.RobertaForMaskedLM, "roberta", sizes | {"intermediate_size": 24, "type_vocab_size": 1}),
        "gpt2": (tr.GPT2LMHeadModel, "digits", sizes | ends),
        "llama": (tr.LlamaForCausalLM, "digits", llama | {"tie_word_embeddings": True, "rope_theta": 500.0}),
        "llama-untied": (tr.LlamaForCausalLM, "llama3", llama | {"head_dim": 6}),
        "llama3": (tr.LlamaForCausalLM, "llama2", small | tied | {"head_dim": 8, "rope_parameters": scaled}),
        "qwen2": (tr.Qwen2ForCausalLM, "qwen", small | tied),
        "qwen3": (tr.Qwen3ForCausalLM, "qwen", small | tied | {"head_dim": 6}),
        "xlm-roberta": (tr.XLMRobertaForMaskedLM, "unigram", sizes | {"intermediate_size": 8, "type_vocab_size": 1}),
        "modernbert": (tr.ModernBertForMaskedLM, "cased", modern | {"classifier_pooling": "mean"}),
        "modernbert-first": (tr.ModernBertModel, "cased", modern | {"num_hidden_layers": 2}),
    }
    for name, (kind, tokenizer_name, settings) in kinds.items():
        if name not in (only or kinds):
            continue
        torch.manual_seed(1)
        shutil.rmtree(root / name, ignore_errors=True)
        (root / name / "reference").mkdir(parents=True)
        tokenizer = tr.PreTrainedTokenizerFast(tokenizer_file=str(TOKENIZERS / f"{tokenizer_name}.json"))
        padding = min(set(range(1, len(tokenizer))).difference(*tokenizer(TEXTS).input_ids))
        model = kind(kind.config_class(vocab_size=len(tokenizer), pad_token_id=padding, **settings))
        for key, value in model.state_dict().items():  # no weight stays at 0 or 1, where a mix-up would not show
            value.uniform_(0.5, 1.5) if value.ndim == 1 and key.endswith("weight") else value.normal_(std=0.3)
        model.to(torch.bfloat16).save_pretrained(root / name)
        (root / name / "generation_config.json").unlink(missing_ok=True)
        tokenizer.save_pretrained(root / name)
        shutil.copyfile(TOKENIZERS / f"{tokenizer_name}.json", root / name / "tokenizer.json")  # which is more compact
        record(str(root / name), root / name / "reference", rate=0.1)


def main(command: str, *arguments: str) -> None:
    if command == "tiny":
        make_tiny(Path(arguments[0]), arguments[1:])
    elif command == "record":
        for out, name in zip(arguments[::2], arguments[1::2], strict=True):
            record(name, Path(out), rate=0.001)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
