"""AUC for telling DBDC3's breakdowns, from 50 bad and 50 good turns of other conversations.

The text is public, so no method reads it screened.
"""

import argparse
import random
from pathlib import Path

import rated_chats
import torch
from sklearn.metrics import roc_auc_score

from selectivedp import JFTTrainer
from selectivedp.records import Record
from selectivedp_dialog import load_conversations
from selectivedp_dialog.data.conversation import chat_of
from selectivedp_dialog.feedback.satisfaction import odds_good, turn_pair
from selectivedp_dialog.mistakes.autoreply import AutoReply, as_listener, search
from selectivedp_dialog.pipeline.encoders import PAIRS, SMALL_ENCODER, Classifier
from selectivedp_dialog.pipeline.generator import Generator

WRITTEN = """I don't understand.|What do you mean?|What are you talking about?|That makes no sense.
Huh?|What?|I'm confused.|You already said that.|That's not what I asked.|You didn't answer me.
Sorry, what?|I don't get it.|That's not true.|Why did you say that?"""


def supervised(turns: list) -> Classifier:
    chats = ((chat_of(("user", t) for t in turn_pair(c, turn, False)), ok) for c, turn, ok in turns)
    records = [Record(c.text, turns=c.turns, label="good" if ok else "bad") for c, ok in chats]
    options = {"method": "none", "batch_size": 16, "num_train_epochs": 10, "progress": False}
    result = JFTTrainer(SMALL_ENCODER, records, **PAIRS | options).train()
    return Classifier(result.model, result.tokenizer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--turns", type=int, default=400)
    args = parser.parse_args()

    chats, generator = load_conversations(rated_chats.dbdc(args.data)), Generator(args.model)
    seen, unseen = (
        [(c, turn, ok) for c in half for turn, ok in c.verdicts().items()]
        for half in (chats[::2], chats[1::2])
    )
    rng = random.Random(0)
    sides = [rng.sample([each for each in seen if each[2] == ok], 50) for ok in (False, True)]
    unseen = rng.sample(unseen, args.turns)

    def heard(chat, turn, _):
        return next(as_listener(generator, chat.messages()[:turn], [chat.text(turn)]))

    bad, good = ([heard(*each) for each in side] for side in sides)
    written = [generator.tokens(text) for text in WRITTEN.replace("\n", "|").split("|")]
    parts = {"searched replies": search(generator, bad, good), "written replies": written}
    print("Found:", generator.tokenizer.batch_decode(parts["searched replies"][:10]))
    parts = {name: AutoReply.fit(replies, good) for name, replies in parts.items()}
    scores = {name: [] for name in (*parts, "the message's likelihood")}
    for chat, turn, ok in unseen:
        prefix = heard(chat, turn, ok)
        for name, part in parts.items():
            scores[name].append(part.suspicion(prefix))
        tokens = generator.tokens(chat.text(turn), ended=True)[:64]
        own = generator.read(chat.messages()[:turn][-3:]).score([tokens])
        scores["the message's likelihood"].append(-float(own.mean()))
    pairs = [turn_pair(chat, turn, False) for chat, turn, _ in unseen]
    scores["a fine-tuned MiniLM"] = -odds_good(supervised(sides[0] + sides[1]), pairs)
    is_bad = torch.tensor([not ok for _, _, ok in unseen])
    for name, values in scores.items():
        print(f"| {name} | {roc_auc_score(is_bad, values):.3f} |")
    flagged = (torch.tensor(scores["searched replies"]) >= parts["searched replies"].needed).float()
    print(
        f"Dropped: {flagged[is_bad].mean():.0%} of bad turns, {flagged[~is_bad].mean():.0%} of good"
    )


if __name__ == "__main__":
    main()
