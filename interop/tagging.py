"""Print the entities that transformers finds in some texts, with published models or folders that train export wrote.

Arguments: the texts as JSON, and then the models.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import torch
import transformers as tr
from text import load

Entity = dict[str, Any]


def by_pipeline(name: str, texts: list[str]) -> list[list[Entity]]:
    found = tr.pipeline("token-classification", name, aggregation_strategy="first")(texts)
    return [[entity(e["entity_group"], e["start"], e["end"], [e["score"]]) for e in row] for row in found]


def by_first_tokens(folder: Path, text: str) -> list[Entity]:
    """Takes the words between spaces, since a pipeline can only guess at those of a tokenizer other than WordPiece."""
    model, words = load(folder, tr.AutoModelForTokenClassification).eval(), list(re.finditer(r"\S+", text))
    encoded = tr.AutoTokenizer.from_pretrained(folder)([word[0] for word in words], is_split_into_words=True)
    best = model(input_ids=torch.tensor([encoded.input_ids])).logits[0].detach().softmax(1).max(1)
    spans: list[tuple[str, int, int, list[float]]] = []
    for i, word in enumerate(words):
        token = encoded.word_to_tokens(i).start
        prefix, _, kind = model.config.id2label[int(best.indices[token])].partition("-")
        start, scores = word.start(), [float(best.values[token])]
        if prefix != "B" and spans and spans[-1][0] == kind:
            _, start, _, earlier = spans.pop()
            scores += earlier
        spans.append((kind, start, word.end(), scores))
    return [entity(*span) for span in spans if span[0]]


def entity(kind: str, start: int, end: int, scores: list[float]) -> Entity:
    return {"Type": kind, "Start": start, "End": end, "Probability": float(sum(scores) / len(scores))}


def entities(name: str, texts: list[str]) -> list[list[Entity]]:
    return [by_first_tokens(Path(name), text) for text in texts] if Path(name).exists() else by_pipeline(name, texts)


if __name__ == "__main__":
    json.dump([entities(name, json.loads(sys.argv[1])) for name in sys.argv[2:]], sys.stdout)
