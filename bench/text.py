"""Times the jobs on text from command to result, beside the same recipes in PyTorch, transformers and PEFT.

DATA has Banking77's train.csv and test.csv in banking/, and tiny Shakespeare as shakespeare.txt. The contenders take
turns, as in finetune.py. Run it with the Python of `scripts/tools.sh pytorch`, once the models are in the cache.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from finetune import TURN_SECONDS, Contender

ENCODER, LANGUAGE_MODEL = "sentence-transformers/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"
PEER = [sys.executable, str(Path(__file__).with_name("text_pytorch.py"))]
JOBS = ["words", "head", "all", "gpt", "lora", "generate"]
NANOGPT_CHARACTERS, LORA_CHARACTERS, PROMPT = 2000 * 12 * 64, 90_000, "ROMEO:\nBut soft, what"


def race(job: str, commands: dict[str, list[str]], turn: float = TURN_SECONDS) -> list[Contender]:
    contenders = [Contender(name, command, turn) for name, command in commands.items()]
    while running := [contender for contender in contenders if not contender.last_line]:
        for contender in running:
            contender.take_turn()
    for c in contenders:
        result = json.loads(c.last_line)["eval"] if job != "generate" else {}
        score = result.get("accuracy", result.get("loss", float("nan")))
        print(f"| {job} | {c.name} | {score:.4f} | {c.seconds:.1f} | {c.peak_mb:.0f} |", flush=True)
    return contenders


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="*", help=f"some of {', '.join(JOBS)}; generate needs lora before it")
    parser.add_argument("--train", default="bin/train")
    args = parser.parse_args()

    print("| job | | test accuracy or loss | seconds | peak MB |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as work:
        plays = (args.data / "shakespeare.txt").read_text()
        training, test = plays[: len(plays) * 9 // 10], plays[len(plays) * 9 // 10 :]
        texts = {
            "gpt": ((2 * training)[: NANOGPT_CHARACTERS + 1], test),
            "lora": (plays[:LORA_CHARACTERS], test[:3000]),
        }
        for job in args.jobs or JOBS:
            files = [str(args.data / "banking" / name) for name in ("train.csv", "test.csv")]
            if job in texts:
                files = [f"{work}/{job}-{part}.txt" for part in "ab"]
                for file, text in zip(files, texts[job], strict=True):
                    Path(file).write_text(text)
            ours = [args.train, "--data", files[0], "--eval-data", files[1], "--logdir", f"{work}/{job}"]
            ours += ["--log-format", "json"] + (["--epochs", "1"] if job in texts else ["--label", "category"])
            if job == "words":
                race(job, {"graphtrain": ours})
            elif job == "head":
                race(job, {"graphtrain": [*ours, "--pretrained", ENCODER]})
            elif job == "all":
                peers = {f"transformers, {how}": [*PEER, how, ENCODER, *files] for how in ("grouped", "defaults")}
                race(job, {"graphtrain": [*ours, "--pretrained", ENCODER, "--tune", "all"]} | peers)
            elif job == "gpt":
                race(job, {"graphtrain": [*ours, "--model", "gpt"], "PyTorch": [*PEER, job, *files]})
            elif job == "lora":
                peer = [*PEER, job, LANGUAGE_MODEL, *files]
                ours += ["--pretrained", LANGUAGE_MODEL, "--lora-layers", "query-value"]
                race(job, {"graphtrain": ours, "PEFT": peer})
            else:
                compare_generation(args.train, f"{work}/lora", f"{work}/merged")


def compare_generation(train: str, run: str, merged: str) -> None:
    subprocess.run([train, "export", run, "--format", "huggingface", "--out", merged], check=True, capture_output=True)
    ours = [train, "generate", run, "--prompt", PROMPT, "--temperature", "0", "--tokens", "200"]
    a, b = race("generate", {"graphtrain": ours, "transformers": [*PEER, "generate", merged, PROMPT]}, turn=60)
    if a.output != b.output:
        sys.exit(f"the texts differ:\n{a.output}\n{b.output}")
    print("The two texts are the same.")


if __name__ == "__main__":
    main()
