"""Prints, as JSON, what summary_iterator finds in each directory of a run."""

import json
import sys
from pathlib import Path

import tensorflow as tf


def read(directory: Path) -> dict[str, object]:
    scalars: dict[str, list[tuple[int, float]]] = {}
    nodes = 0
    for file in sorted(directory.glob("*tfevents*")):
        for event in tf.compat.v1.train.summary_iterator(str(file)):
            if event.HasField("graph_def"):
                # Importing has TensorFlow check every op, attribute and shape.
                with tf.Graph().as_default() as graph:
                    tf.import_graph_def(tf.compat.v1.GraphDef.FromString(event.graph_def), name="")
                nodes = len(graph.get_operations())
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    scalars.setdefault(value.tag, []).append((event.step, value.simple_value))
    return {"scalars": scalars, "nodes": nodes}


if __name__ == "__main__":
    run = Path(sys.argv[1])
    json.dump({name: read(run / name) for name in sys.argv[2:]}, sys.stdout)
