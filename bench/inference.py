"""Times published models from raw input, in turns with ONNX Runtime and llama.cpp, on one core and on two.

PROGRAM is the build of ./bench/inference, PEERS the folder that inference_peers.py wrote, TEXTS Banking77's test.csv,
and PHOTO a JPEG. It needs onnxruntime, tokenizers and Pillow, and llama.cpp on the PATH.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image
from tokenizers import Tokenizer

ENCODER, LANGUAGE_MODEL = "sentence-transformers/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"
PRECISIONS, PROMPT, TURN = ["float32", "mixed", "int8"], "Once upon a time, there was", 0.25
Timings = Iterator[tuple[str, str, float]]  # the case, the contender and its seconds


def median(call: Callable[[], object]) -> float:
    call()
    seconds: list[float] = []
    while sum(seconds) < TURN or len(seconds) < 3:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def output(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, capture_output=True, text=True).stdout


def ours(args: argparse.Namespace, precision: str, *words: str) -> Any:
    return json.loads(output(args.program, "-precision", precision, *words))


def session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    return onnxruntime.InferenceSession(path, options)


def read_texts(args: argparse.Namespace, count: int) -> list[str]:
    with args.texts.open() as file:
        return [row["text"] for row in csv.DictReader(file)][::96][:count]


def embed(model: onnxruntime.InferenceSession, tokenizer: Tokenizer, texts: list[str]) -> np.ndarray:
    encodings = tokenizer.encode_batch(texts)
    ids, mask = np.array([e.ids for e in encodings]), np.array([e.attention_mask for e in encodings])
    (states,) = model.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})
    sums = (states * mask[..., None].astype(np.float32)).sum(1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def time_texts(args: argparse.Namespace) -> Timings:
    texts, tokenizer = read_texts(args, 32), Tokenizer.from_file(str(args.peers / "tokenizer.json"))
    tokenizer.enable_padding()  # to the longest, where the file says 128
    for precision, file in zip(PRECISIONS, ["model.onnx", None, "model_quantized.onnx"], strict=True):
        result = ours(args, precision, "predict", ENCODER, *texts)
        yield "MiniLM, one text", precision, result["one"]
        yield "MiniLM, 32 texts", precision, result["all"]
        if file:
            call = partial(embed, session(args.peers / file), tokenizer)
            yield "MiniLM, one text", f"ONNX Runtime {precision}", median(partial(call, texts[:1]))
            yield "MiniLM, 32 texts", f"ONNX Runtime {precision}", median(partial(call, texts))
            del call  # its threads would spin during our turn


def classify(model: onnxruntime.InferenceSession, path: Path, side: int) -> object:
    photo = Image.open(path).convert("RGB")
    width, height = (side * size // min(photo.size) for size in photo.size)
    left, top = (width - 224) // 2, (height - 224) // 2
    photo = photo.resize((width, height), Image.Resampling.BICUBIC).crop((left, top, left + 224, top + 224))
    mean, deviation = np.array([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]], np.float32)
    return model.run(None, {"pixels": ((np.asarray(photo) - mean) / deviation).transpose(2, 0, 1)[None]})


def time_photos(args: argparse.Namespace) -> Timings:
    for case, name, side in (("resnet18", "timm/resnet18.a1_in1k", 235), ("dinov2", "facebook/dinov2-small", 256)):
        seconds = median(partial(classify, session(args.peers / f"{case}.onnx"), args.photo, side))
        yield case, "ONNX Runtime float32", seconds
        for precision in PRECISIONS:
            yield case, precision, ours(args, precision, "predict", name, str(args.photo))["one"]


def time_tokens(args: argparse.Namespace) -> Timings:
    threads = len(os.sched_getaffinity(0))
    for precision, theirs in (("float32", "float32"), ("int8", "Q8_0")):
        result, model = ours(args, precision, "generate", LANGUAGE_MODEL, PROMPT), args.peers / f"{theirs}.gguf"
        yield "SmolLM2, a token", precision, result["one"]
        yield "SmolLM2, the first token", precision, result["first"]
        (bench,) = json.loads(
            output("llama-bench", "-m", model, "-t", threads, *["-p", "0", "-n", "32", "-r", "1", "-o", "json"])
        )
        yield "SmolLM2, a token", f"llama.cpp {theirs}", 1 / bench["avg_ts"]
        print(f"{precision}: the peak is {result['peak_mb']} MB")
        if precision == "float32" and threads > 1:
            text = output(
                "llama-completion", "-m", model, "-p", PROMPT, *["-n", "32", "-c", "256", "--temp", "0", "-no-cnv"]
            )
            print("llama.cpp writes the same text:", text.strip() == (PROMPT + result["text"]).strip())


def time_server(args: argparse.Namespace) -> Timings:
    result = ours(args, "float32", "serve", ENCODER, *read_texts(args, 16))
    yield "MiniLM, 16 texts", "one batch in process", result["all"]
    yield "MiniLM, 16 texts", "16 callers over HTTP", result["served"]


def main() -> None:
    jobs = {"texts": time_texts, "photos": time_photos, "tokens": time_tokens, "server": time_server}
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("program", "peers", "texts", "photo"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=list(jobs))
    parser.add_argument("--rounds", type=int, default=3)
    args, cores = parser.parse_args(), sorted(os.sched_getaffinity(0))
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    for threads in (1, 2):
        os.sched_setaffinity(0, cores[:threads])
        seconds = defaultdict(list)
        for job in args.jobs * args.rounds:
            for case, contender, took in jobs[job](args):
                seconds[case, contender].append(took)
        for (case, contender), all_rounds in sorted(seconds.items()):
            print(f"| {case} | {threads} | {contender} | {1000 * statistics.median(all_rounds):.2f} ms |", flush=True)


if __name__ == "__main__":
    main()
