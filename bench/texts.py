"""Compares the plain command on public texts with TF-IDF and a linear SVM, given the same 50, 500 or 5,000 examples.

The peer is scikit-learn's LinearSVC with its defaults, on the sublinear TF-IDF of words, pairs of words, and runs of
two to five characters. Each accuracy is on 1,000 other texts or more, and is the mean over several samples.
Choose defaults with `--half tuning` only. Flags after -- go to every run.

DATA is a folder with the repositories of GitHub that texts_data.py names, each cloned as OWNER/REPOSITORY. The samples
and the peer's results are kept in DATA/cache. It needs the Python packages pandas and scikit-learn.
"""

import argparse
import io
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC
from texts_data import HELD_OUT, TUNING, Texts

SAMPLES_OF_SIZE = {50: 5, 500: 3, 5000: 1}
MOST_TESTED, LEAST_TESTED = 3000, 350


def samples(texts: Texts, data: Path, cache: Path) -> dict[int, list[Path]]:
    """Returns for each size the folders with a train.csv and a test.csv."""
    if not cache.exists():
        frame = texts.read(data)
        for size, count in SAMPLES_OF_SIZE.items():
            for seed in range(count if len(frame) >= size + LEAST_TESTED else 0):
                folder, shuffled = cache / str(size) / str(seed), frame.sample(frac=1, random_state=size + seed)
                folder.mkdir(parents=True)
                shuffled[:size].to_csv(folder / "train.csv", index=False)
                shuffled[size : size + MOST_TESTED].to_csv(folder / "test.csv", index=False)
    return {size: sorted(cache.glob(f"{size}/*")) for size in SAMPLES_OF_SIZE if (cache / str(size)).exists()}


def read(path: Path | io.StringIO) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def peer_accuracy(sample: Path) -> float:
    kept = sample / "svm.txt"
    if not kept.exists():
        words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
        characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
        training, test = read(sample / "train.csv"), read(sample / "test.csv")
        model = make_pipeline(make_union(words, characters), LinearSVC(random_state=0))
        kept.write_text(str(100 * model.fit(training["text"], training["label"]).score(test["text"], test["label"])))
    return float(kept.read_text())


def our_accuracy_and_seconds(command: list[str], sample: Path) -> tuple[float, float]:
    """The command sees only train.csv, so whatever it holds out for its own score costs it examples."""
    test = sample / "test.csv"
    with tempfile.TemporaryDirectory() as run:
        began = time.perf_counter()
        subprocess.run([*command, "--data", sample / "train.csv", "--logdir", run], check=True, capture_output=True)
        seconds = time.perf_counter() - began
        answers = subprocess.check_output([command[0], "predict", run, str(test), "--format", "csv"], text=True)
    return 100 * float((read(io.StringIO(answers))["class"] == read(test)["label"]).mean()), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--train", default="bin/train")
    parser.add_argument("--half", choices=["tuning", "held-out"], default="tuning")
    args = parser.parse_intermixed_args()

    leads: dict[int, list[float]] = {size: [] for size in SAMPLES_OF_SIZE}
    print("| texts | language | source | examples | ours | SVM | lead | seconds |\n" + "| --- " * 8 + "|")
    for name, texts in (TUNING if args.half == "tuning" else HELD_OUT).items():
        for size, folders in samples(texts, args.data, args.data / "cache" / name).items():
            runs = [our_accuracy_and_seconds([args.train, *args.flags], folder) for folder in folders]
            ours, seconds = map(statistics.mean, zip(*runs, strict=True))
            peer = statistics.mean(map(peer_accuracy, folders))
            leads[size].append(ours - peer)
            figures = f"{size:,} | {ours:.1f} | {peer:.1f} | {ours - peer:+.1f} | {seconds:.1f}"
            print(f"| {name} | {texts.language} | {texts.credit} | {figures} |", flush=True)
    for size, values in leads.items():
        print(f"With {size:,} examples: {statistics.mean(values):+.2f} points on average, {min(values):+.2f} at worst")


if __name__ == "__main__":
    main()
