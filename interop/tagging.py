"""Print the entities that transformers finds in some texts, with published models or folders that train export wrote.

Arguments: the texts as JSON, and then the models.
"""

import json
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
    """Takes the tokenizer's words, since a pipeline only guesses at those of a tokenizer other than WordPiece."""
    model, encoded = (
        load(folder, tr.AutoModelForTokenClassification).eval(),
        tr.AutoTokenizer.from_pretrained(folder)(text),
    )
    best = model(input_ids=torch.tensor([encoded.input_ids])).logits[0].detach().softmax(1).max(1)
    spans: list[tuple[str, int, int, list[float]]] = []
    for word in range(encoded.word_ids()[-2] + 1):
        token, (start, end) = encoded.word_to_tokens(word).start, encoded.word_to_chars(word)
        prefix, _, kind = model.config.id2label[int(best.indices[token])].partition("-")
        scores = [float(best.values[token])]
        if prefix != "B" and spans and spans[-1][0] == kind:
            _, start, _, earlier = spans.pop()
            scores += earlier
        spans.append((kind, start, end, scores))
    return [entity(*span) for span in spans if span[0]]


def entity(kind: str, start: int, end: int, scores: list[float]) -> Entity:
    return {"Type": kind, "Start": start, "End": end, "Probability": float(sum(scores) / len(scores))}


def entities(name: str, texts: list[str]) -> list[list[Entity]]:
    return [by_first_tokens(Path(name), text) for text in texts] if Path(name).exists() else by_pipeline(name, texts)


if __name__ == "__main__":
    json.dump([entities(name, json.loads(sys.argv[1])) for name in sys.argv[2:]], sys.stdout)
