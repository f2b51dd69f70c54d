"""From raw chats to a trained model: JFTTrainer, beside Presidio followed by TRL's SFTTrainer.

Both load distilgpt2 and their detector, and train for one epoch a phase. Imports are not timed.
"""

import random
import tempfile
import time
from contextlib import contextmanager

import presidio_analyzer  # noqa: F401
import torch
from datasets import Dataset
from detect_quality import data_parser
from trl import SFTConfig, SFTTrainer

from selectivedp import JFTTrainer
from selectivedp.detect import detect_records
from selectivedp.records import load_records
from selectivedp.redact import Masks, redact_unit

MODEL = "distilbert/distilgpt2"


@contextmanager
def timed(title):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    print(f"{title:12} cpu {cpu:6.1f} s   wall {wall:6.1f} s", flush=True)


def main():
    parser = data_parser(__doc__)
    parser.add_argument("--chats", type=int, default=6, help="how many ABCD chats")
    parser.add_argument("--pipeline", default="en_core_web_sm", help="spaCy's, for Presidio")
    options = parser.parse_args()
    chats = load_records(options.data / "abcd" / "fresh_test.jsonl")[-options.chats :]
    print(sum(len(chat.text.split()) for chat in chats), "words")

    with timed("Presidio"):
        found = detect_records(chats, f"presidio:{options.pipeline}")
        masked = [redact_unit([chat], Masks(), random.Random(0))[0].text for chat in found]
    with timed("SFTTrainer"), tempfile.TemporaryDirectory() as folder:
        config = SFTConfig(
            folder,
            num_train_epochs=1,
            bf16=torch.cuda.is_available(),
            gradient_checkpointing=False,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        SFTTrainer(MODEL, config, train_dataset=Dataset.from_dict({"text": masked})).train()
    with timed("JFTTrainer"):
        texts = [chat.text for chat in chats]
        JFTTrainer(MODEL, texts, num_train_epochs=1, progress=False).train()


if __name__ == "__main__":
    main()
