"""Use an exported image model as a colleague would: through the signature raw, in ONNX Runtime, and in LiteRT.

Arguments: a file of JSON, which lists cases with a SavedModel, image files, and the same images as pixels.
"""

import contextlib
import json
import runpy
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter


def through_raw(export: str, files: list[str]) -> dict[str, Any]:
    model = tf.saved_model.load(export)
    outputs = model.signatures["raw"](image_bytes=tf.constant([Path(file).read_bytes() for file in files]))
    return {
        "raw": outputs["probabilities"].numpy().ravel().tolist(),
        "names": [name.decode() for name in outputs["class_names"].numpy()],
    }


def through_onnx(export: str, images: Any) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        out = f"{folder}/model.onnx"
        sys.argv[1:] = ["--saved-model", export, "--signature_def", "serving_default", "--output", out]
        runpy.run_module("tf2onnx.convert", run_name="__main__")  # python -m, without another start of TensorFlow
        (probabilities,) = onnxruntime.InferenceSession(out).run(["probabilities"], {"image": images})
    return probabilities.ravel().tolist()


def through_litert(export: str, images: Any) -> list[float]:
    converted = tf.lite.TFLiteConverter.from_saved_model(export, signature_keys=["serving_default"]).convert()
    run = Interpreter(model_content=converted).get_signature_runner()
    return run(image=images)["probabilities"].ravel().tolist()


def main() -> None:
    results = []
    with contextlib.redirect_stdout(sys.stderr):
        for case in json.loads(Path(sys.argv[1]).read_text()):
            export, images = case["Export"], np.array(case["Pixels"], np.float32).reshape(case["Shape"])
            converted = {"onnx": through_onnx(export, images), "litert": through_litert(export, images)}
            results.append(through_raw(export, case["Files"]) | converted)
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
