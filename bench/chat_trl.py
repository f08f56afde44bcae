"""Tunes a model on instructions with TRL, by graphtrain's recipe, and prints the test loss before and after each epoch.

Arguments: MODEL TRAIN.json TEST.json EPOCHS, with Alpaca's keys.
It needs trl==1.21.0 beside `scripts/tools.sh pytorch`.
Time it beside: train --pretrained MODEL --data TRAIN.json --eval-data TEST.json --epochs EPOCHS
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import datasets
import peft
import trl


def read(file: str) -> Any:
    def conversation(row: dict[str, str]) -> dict[str, Any]:
        question = "\n".join(filter(None, (row["instruction"], row["input"])))
        return {
            "prompt": [{"role": "user", "content": question}],
            "completion": [{"role": "assistant", "content": row["output"]}],
        }

    return datasets.Dataset.from_list([conversation(row) for row in json.loads(Path(file).read_text())])


def until_the_end_token(row: dict[str, list[int]]) -> dict[str, list[int]]:
    """TRL would also learn the line break after the end token, which would change its mean loss."""
    return {key: values[:-1] for key, values in row.items() if isinstance(values[0], int)}


def main(model: str, training: str, test: str, epochs: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        config = trl.SFTConfig(
            folder,
            model_init_kwargs={"dtype": "float32"},
            num_train_epochs=int(epochs),
            per_device_train_batch_size=4,
            learning_rate=1e-3,
            lr_scheduler_type="cosine",
            warmup_steps=0.1,
            train_sampling_strategy="group_by_length",
            eval_strategy="epoch",
            eval_on_start=True,
            save_strategy="epoch",
            use_cpu=True,
            bf16=False,
            gradient_checkpointing=False,
            disable_tqdm=True,
            report_to="none",
        )
        adapters = peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM")
        trainer = trl.SFTTrainer(model, config, None, read(training), read(test), peft_config=adapters)
        trainer.train_dataset = trainer.train_dataset.map(until_the_end_token)
        trainer.eval_dataset = trainer.eval_dataset.map(until_the_end_token)
        trainer.train()
    print(json.dumps([entry["eval_loss"] for entry in trainer.state.log_history if "eval_loss" in entry]))


if __name__ == "__main__":
    main(*sys.argv[1:])
