"""Tunes an encoder to tag entities with transformers, by the recipe of `train --pretrained`, and prints seqeval's F1.

Arguments: the model, a training and a test file of CoNLL, and the number of epochs. It needs seqeval.
"""

import random
import sys
import time
from pathlib import Path
from typing import Any

import torch
import transformers as tr
from seqeval.metrics import f1_score

BATCH, RATE = 32, 0.002
Sentence = list[list[str]]


def read(path: str) -> list[Sentence]:
    sentences: list[Sentence] = [[]]
    for line in Path(path).read_text().split("\n"):
        if line.strip():
            sentences[-1].append(line.split("\t"))
        else:
            sentences.append([])
    return [sentence for sentence in sentences if sentence]


def main(name: str, train_path: str, test_path: str, epochs: str) -> None:
    started = time.perf_counter()
    torch.manual_seed(0)
    random.seed(0)
    train, test = read(train_path), read(test_path)
    tags = sorted({tag for sentence in train for _, tag in sentence})
    tokenizer = tr.AutoTokenizer.from_pretrained(name)
    model = tr.AutoModelForTokenClassification.from_pretrained(name, num_labels=len(tags))
    model.eval()  # train leaves the trunk's dropout out too

    def batch(sentences: list[Sentence]) -> Any:
        words = [[word for word, _ in sentence] for sentence in sentences]
        encoded = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
        encoded["labels"] = torch.full_like(encoded.input_ids, -100)
        for row, sentence in enumerate(sentences):
            for word, (_, tag) in enumerate(sentence):
                if span := encoded.word_to_tokens(row, word):
                    encoded["labels"][row, span.start] = tags.index(tag)
        return encoded

    lengths = [len(batch([sentence]).input_ids[0]) for sentence in train]
    trunk_rate = RATE * min(0.1, 0.1 * (384 / model.config.hidden_size) ** 2)
    groups = [{"params": model.base_model.parameters(), "lr": trunk_rate}, {"params": model.classifier.parameters()}]
    optimizer = torch.optim.AdamW(groups, lr=RATE, weight_decay=0.01, fused=True)
    steps = int(epochs) * -(-len(train) // BATCH)
    schedule = tr.get_cosine_schedule_with_warmup(optimizer, steps // 10, steps)
    for _ in range(int(epochs)):
        order = sorted(range(len(train)), key=lambda i: lengths[i] + 4 * random.random())  # little padding, as in train
        for first in random.sample(range(0, len(train), BATCH), -(-len(train) // BATCH)):
            model(**batch([train[i] for i in order[first : first + BATCH]])).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()

    truth, predicted = [], []
    test.sort(key=len)
    with torch.no_grad():
        for first in range(0, len(test), BATCH):
            encoded = batch(test[first : first + BATCH])
            for labels, chosen in zip(encoded.labels, model(**encoded).logits.argmax(2), strict=True):
                truth.append([tags[tag] for tag in labels[labels >= 0]])
                predicted.append([tags[tag] for tag in chosen[labels >= 0]])
    print(f"entity_f1 {f1_score(truth, predicted):.4f} in {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
