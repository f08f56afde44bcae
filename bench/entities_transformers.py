"""Tunes an encoder to tag entities with transformers, by the recipe of `train --pretrained`, and prints seqeval's F1.

It needs seqeval beside `scripts/tools.sh pytorch`. Time it beside:
train --pretrained MODEL --data TRAIN --eval-data TEST --epochs EPOCHS --eval-every EPOCHS
"""

import argparse
import random
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import transformers as tr
from seqeval.metrics import f1_score

BATCH, RATE, IGNORED = 32, 0.002, -100
Sentence = list[list[str]]
Example = tuple[list[int], list[int]]


def read(path: Path) -> list[Sentence]:
    sentences: list[Sentence] = [[]]
    for line in path.read_text().split("\n"):
        if line.strip():
            sentences[-1].append(line.split("\t"))
        else:
            sentences.append([])
    return [sentence for sentence in sentences if sentence]


def encode(tokenizer: Any, sentences: list[Sentence], tags: list[str]) -> list[Example]:
    encoded = tokenizer([[word for word, _ in sentence] for sentence in sentences], is_split_into_words=True)
    examples = []
    for row, (sentence, ids) in enumerate(zip(sentences, encoded.input_ids, strict=True)):
        labels = [IGNORED] * len(ids)
        for word, (_, tag) in enumerate(sentence):
            if span := encoded.word_to_tokens(row, word):
                labels[span.start] = tags.index(tag)
        examples.append((ids, labels))
    return examples


def batches(examples: list[Example]) -> list[dict[str, torch.Tensor]]:
    """Sorts all of the examples by length, which leaves less padding than train has."""

    def padded(rows: list[list[int]], value: int) -> torch.Tensor:
        return torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, value)

    ordered = sorted(examples, key=lambda example: len(example[0]) + random.random())
    return [
        {
            "input_ids": padded([ids for ids, _ in some], 0),
            "attention_mask": padded([[1] * len(ids) for ids, _ in some], 0),
            "labels": padded([labels for _, labels in some], IGNORED),
        }
        for some in (ordered[first : first + BATCH] for first in range(0, len(ordered), BATCH))
    ]


def main(args: argparse.Namespace) -> None:
    torch.manual_seed(args.seed)
    random.seed(args.seed)
    sentences = read(args.train)
    tags = sorted({tag for sentence in sentences for _, tag in sentence})
    tokenizer = tr.AutoTokenizer.from_pretrained(args.model)
    train, test = encode(tokenizer, sentences, tags), encode(tokenizer, read(args.test), tags)
    model = tr.AutoModelForTokenClassification.from_pretrained(
        args.model, num_labels=len(tags), attn_implementation=args.attention
    )
    model.eval()  # train leaves the trunk's dropout out too

    def forward(batch: dict[str, torch.Tensor]) -> Any:
        with torch.autocast("cpu", torch.bfloat16, enabled=not args.float32):
            return model(**batch)

    trunk_rate = RATE * min(0.1, 0.1 * (384 / model.config.hidden_size) ** 2)
    groups = [{"params": model.base_model.parameters(), "lr": trunk_rate}, {"params": model.classifier.parameters()}]
    optimizer = torch.optim.AdamW(groups, lr=RATE, weight_decay=0.01, fused=True)
    steps = [
        batch for _ in range(args.epochs) for epoch in [batches(train)] for batch in random.sample(epoch, len(epoch))
    ]
    schedule = tr.get_cosine_schedule_with_warmup(optimizer, len(steps) // 10, len(steps))
    started = time.perf_counter()
    for batch in steps[: args.max_steps]:
        forward(batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    print(f"the steps took {time.perf_counter() - started:.1f} s")
    if args.max_steps:
        return
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)

    truth, predicted = [], []
    with torch.no_grad():
        for batch in batches(test):
            for labels, chosen in zip(batch["labels"], forward(batch).logits.argmax(2), strict=True):
                truth.append([tags[tag] for tag in labels[labels >= 0].tolist()])
                predicted.append([tags[tag] for tag in chosen[labels >= 0].tolist()])
    print(f"entity_f1 {f1_score(truth, predicted):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("train", type=Path, help="a file of CoNLL, with tabs")
    parser.add_argument("test", type=Path)
    parser.add_argument("epochs", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--float32", action="store_true", help="instead of bfloat16 with autocast")
    parser.add_argument("--attention", choices=["eager", "sdpa"], default="eager")
    parser.add_argument("--max-steps", type=int, help="time this many steps, and stop")
    main(parser.parse_args())
