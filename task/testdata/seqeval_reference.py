"""Prints seqeval.json: the entities that seqeval finds in random tags, and its scores for random predictions."""

import json
import random

from seqeval.metrics import classification_report
from seqeval.metrics.sequence_labeling import get_entities

NAMES = ["O", "B-A", "I-A", "B-B", "I-B"]


def main() -> None:
    draw = random.Random(0)
    tags = [draw.choices([*NAMES, "E-A", "S-A", "E-B", "S-B"], k=8) for _ in range(40)]
    spans = [[{"Type": kind, "Start": a, "End": b + 1} for kind, a, b in get_entities(row)] for row in tags]
    truth = [draw.choices(range(5), k=10) for _ in range(30)]
    predicted = [[tag if draw.random() < 0.7 else draw.randrange(5) for tag in row] for row in truth]
    named = ([[NAMES[tag] for tag in row] for row in rows] for rows in (truth, predicted))
    report = classification_report(*named, output_dict=True)
    cases = {"Tags": tags, "Spans": spans, "Truth": truth, "Predicted": predicted, "Report": report}
    print(json.dumps(cases, separators=(",", ":"), default=float))


if __name__ == "__main__":
    main()
