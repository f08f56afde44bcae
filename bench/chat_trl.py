"""Tunes a model on instructions with TRL, by graphtrain's recipe, and prints the test loss before and after each epoch.

The files have Alpaca's keys. Run it with the Python of `scripts/tools.sh trl`, and time it beside:
train --pretrained MODEL --data TRAINING --eval-data TEST --epochs EPOCHS
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import datasets
import peft
import trl


def read(file: Path) -> Any:
    def conversation(row: dict[str, str]) -> dict[str, Any]:
        question = "\n".join(filter(None, (row["instruction"], row["input"])))
        return {
            "prompt": [{"role": "user", "content": question}],
            "completion": [{"role": "assistant", "content": row["output"]}],
        }

    return datasets.Dataset.from_list([conversation(row) for row in json.loads(file.read_text())])


def until_the_end_token(row: dict[str, list[int]]) -> dict[str, list[int]]:
    """TRL would also learn the line break after the end token, which would change its mean loss."""
    return {key: row[key][:-1] for key in ("input_ids", "labels")}


class Trainer(trl.SFTTrainer):  # type: ignore[misc]
    """TRL's test loss is the mean of its batches' means. This one prints the mean of all tokens too, as we do."""

    def evaluate(self, *arguments: Any, **options: Any) -> Any:
        self.total, self.tokens = 0.0, 0
        scores = super().evaluate(*arguments, **options)
        print(f"test loss {self.total / self.tokens:.4f}, on {self.tokens} tokens")
        return scores

    def prediction_step(self, model: Any, inputs: dict[str, Any], *arguments: Any, **options: Any) -> Any:
        tokens = int((inputs["labels"] >= 0).sum())
        result = super().prediction_step(model, inputs, *arguments, **options)
        self.total, self.tokens = self.total + float(result[0]) * tokens, self.tokens + tokens
        return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("training", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--weights", choices=("bfloat16", "float32"), default="bfloat16")
    parser.add_argument("--autocast", action=argparse.BooleanOptionalAction, default=True, help="multiply in bfloat16")
    parser.add_argument("--batches", choices=("random", "group_by_length"), default="random", help="ours are random")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        config = trl.SFTConfig(
            folder,
            model_init_kwargs={"dtype": options.weights},
            num_train_epochs=options.epochs,
            seed=options.seed,
            per_device_train_batch_size=4,
            learning_rate=1e-3,
            lr_scheduler_type="cosine",
            warmup_steps=0.1,
            train_sampling_strategy=options.batches,
            eval_strategy="epoch",
            eval_on_start=True,
            save_strategy="epoch",
            use_cpu=True,
            bf16=options.autocast,
            gradient_checkpointing=False,
            disable_tqdm=True,
            report_to="none",
        )
        adapters = peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM")
        trainer = Trainer(options.model, config, None, read(options.training), read(options.test), peft_config=adapters)
        trainer.train_dataset = trainer.train_dataset.map(until_the_end_token)
        trainer.eval_dataset = trainer.eval_dataset.map(until_the_end_token)
        trainer.train()


if __name__ == "__main__":
    main()
