"""Train distilgpt2 privately on simulated support chats, then audit it."""

import time
from pathlib import Path

from selectivedp import JFTTrainer
from selectivedp.simulate import support_chats

folder = Path("demo-output", time.strftime("%Y%m%d-%H%M%S"))
chats = support_chats(420)

trainer = JFTTrainer(
    model="distilbert/distilgpt2",
    train_dataset=[chat["text"] for chat in chats[:320]],  # the detector must find the secrets
    labelled_sample=chats[320:],  # with their true spans, to measure what it misses
    holdout=0.25,
    epsilon=3.0,
    num_train_epochs=1,
    audit=True,
    output_dir=folder,
)
result = trainer.train()

print(f"\n{result}\n\nThe model is in {folder}; open {folder / 'report.html'} in a browser.")
