"""Print the entities that transformers finds in some texts, with published models or folders that train export wrote.

Arguments: the texts as JSON, and then the models.
"""

import json
import sys
from pathlib import Path
from typing import Any

import transformers as tr
from text import load


def entities(name: str, texts: list[str]) -> list[list[dict[str, Any]]]:
    model = load(Path(name), tr.AutoModelForTokenClassification) if Path(name).exists() else name
    if Path(name, "adapter_config.json").exists():
        model = model.merge_and_unload()
    tagger = tr.pipeline("token-classification", model, tokenizer=name, aggregation_strategy="first")
    if not Path(name).exists():
        found = tagger(texts)
    else:  # the pipeline finds the words by itself only for WordPiece
        found = [tagger(text.split(" "), is_split_into_words=True)[0] for text in texts]
    return [
        [{"Type": e["entity_group"], "Start": e["start"], "End": e["end"], "Probability": float(e["score"])} for e in row]
        for row in found
    ]


if __name__ == "__main__":
    json.dump([entities(name, json.loads(sys.argv[1])) for name in sys.argv[2:]], sys.stdout)
