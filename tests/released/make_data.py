"""Writes data/: a small file of every format that version 0.1.0 stores.

Run it with commit 857ad1b on the path, never with a later one, from the folder tests/:

    mkdir -p ../build/released && git -C .. archive 857ad1b | tar -x -C ../build/released
    PYTHONPATH=../build/released python -m released.make_data

data/expected.json records what that commit makes of the files when it opens them again. Noise is
never seeded, so each run writes other values. Unlike the tests, this script reaches into that
commit's modules: to interrupt runs, to shrink the HRED and to stand in for people at the page.
"""

import contextlib
import functools
import itertools
import json
import random
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import torch
from released import stored_runs as runs
from transformers import BertConfig, BertModel, GPT2Config, GPT2LMHeadModel

import selectivedp
import selectivedp_dialog as dialog
from selectivedp import JFTTrainer, SelectiveDPSGDTrainer
from selectivedp.engine import Engine
from selectivedp.models import public_tokenizer
from selectivedp.simulate import support_chats
from selectivedp_dialog.evaluation.study import Study
from selectivedp_dialog.page.chats import Chats
from selectivedp_dialog.training import emotion

VOCABULARY, WIDTH = 300, 8
STRATEGIES = {
    "emotion-appeal": "Many children are hungry and afraid.",
    "credibility-appeal": "Acme Trust has a long and good record.",
    "none": "That is nice to hear from you.",
}
ANSWERS = ["I see.", "Tell me more.", "That is good to know.", "I hate that."]
# Holds whatever the file of `label` must escape.
AWKWARD = "=== Zoë's {{code}} | is 4071\\\n--- and\tthat is all \n"


def write_inputs():
    """The starting models and the data, which a resumed run needs again."""
    tokenizer = public_tokenizer(VOCABULARY)
    tokenizer.pad_token, end = tokenizer.eos_token, tokenizer.eos_token_id
    sizes = {"vocab_size": VOCABULARY, "hidden_size": WIDTH, "max_position_embeddings": 256}
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    sizes["initializer_range"] = 0.3  # large enough for outputs to depend on every weight
    torch.manual_seed(0)
    base = GPT2LMHeadModel(GPT2Config(bos_token_id=end, eos_token_id=end, **sizes))
    encoder = BertModel(BertConfig(intermediate_size=WIDTH, pad_token_id=end, **sizes))
    for folder, model in {"base": base, "encoder": encoder}.items():
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)

    chats = support_chats(24)
    write_rows("chats.jsonl", chats)
    write_rows("by-user.jsonl", [row | {"user": f"u{n % 20}"} for n, row in enumerate(chats)])
    texts = [*(row["text"] for row in chats[:5]), AWKWARD]
    write_rows("texts.jsonl", [{"text": t, "user": f"u{n // 2}"} for n, t in enumerate(texts)])
    write_rows("conversations.jsonl", [conversation(number) for number in range(10)])


def conversation(number):
    rng = random.Random(number)
    messages = [{"role": "user", "content": "My code is 4071.", "spans": [[11, 15, "ID"]]}]
    for strategy in rng.sample(sorted(STRATEGIES), 3):
        reply = {"role": "assistant", "content": STRATEGIES[strategy], "strategy": strategy}
        reply["rating"] = 1 if strategy == "emotion-appeal" else 5
        messages += [reply, {"role": "user", "content": rng.choice(ANSWERS)}]
    traits, donation = {"open": rng.randint(1, 5)}, round(rng.random(), 2)
    return {"id": number, "messages": messages, "traits": traits, "donation": donation}


def write_rows(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")


def write_detection():
    options = ["--detector", "digits", "--unit", "user"]
    runs.command("selectivedp", "detect", "texts.jsonl", "--out", "spans.jsonl", *options)
    runs.command("selectivedp", "label", "texts.jsonl", "--out", "sample.txt", *options)
    options = ["--out", "chat-sample.txt", "--detector", "supplied"]
    runs.command("selectivedp", "label", "conversations.jsonl", *options)


def write_models():
    """The transformer's report has every optional field, and an earlier run in its ledger."""
    first = JFTTrainer("base", "chats.jsonl", **runs.MASKED | {"first_phase": "light-noise"})
    options = runs.USUAL | {"detector": "digits", "first_phase": "light-noise", "max_steps": 3}
    options |= {"labelled_sample": support_chats(8, seed=1), "audit": True, "holdout": 0.25}
    JFTTrainer(first.train().model, "chats.jsonl", output_dir="model", **options).train()

    options = runs.MASKED | runs.RECURRENT | {"state": "noised", "holdout": 0.25, "num_layers": 2}
    SelectiveDPSGDTrainer(train_dataset="chats.jsonl", output_dir="recurrent", **options).train()

    selectivedp.compare("base", "chats.jsonl", output_dir="comparison", **runs.COMPARISON)


@contextlib.contextmanager
def interrupted_during(step):
    """Press Ctrl-C once the ledger holds this step, counted from 1 over all phases and parts."""
    numbers, gradient = itertools.count(1), Engine.gradient

    def interrupting(*arguments):
        if next(numbers) == step:
            raise KeyboardInterrupt
        return gradient(*arguments)

    with mock.patch.object(Engine, "gradient", interrupting):
        try:
            yield
        except KeyboardInterrupt:
            return
    raise RuntimeError(f"the run ended before step {step}")


def write_unfinished():
    for name, (step, _) in runs.UNFINISHED.items():
        trainer = runs.unfinished_trainer(name)
        with interrupted_during(step):
            trainer.train()
    with interrupted_during(12):  # after the classifier's 8 steps, during the generator's fourth
        runs.train_unfinished_bot(resume=False)


def write_bot():
    """A bot with every kind of part that can be stored."""
    data, quiet = "conversations.jsonl", {"progress": False}
    options = runs.MASKED | runs.BOT | {"detector": "digits", "holdout": 0.2, "seed": 5}
    bot = dialog.train_bot(data, "base", **options)
    dialog.refine(bot, data, turns=2, candidates=2, **quiet)
    feedback = {"public_ratings": True, "director": True, "classifier_model": "encoder"}
    dialog.learn_from_feedback(bot, data, max_steps=1, **feedback, **quiet)
    picks = [
        {"conversation": n // 3, "message": runs.QUESTION, "reply": reply, "picked": n % 3 == 1}
        for n, reply in enumerate(runs.REPLIES * 2)
    ]
    dialog.imitate(bot, picks, "encoder", method="none", learning_rate=0.02, **quiet)
    dialog.search_replies(bot, data, **quiet)
    narrow = functools.partial(emotion.Hred, width=WIDTH)
    with mock.patch.multiple(emotion, VOCABULARY=VOCABULARY, Hred=narrow):
        dialog.learn_emotion(bot, data, hred=True, max_steps=1, **quiet)
    bot.save("bot")


def write_ratings():
    """Collected chats, a study and a user's style."""
    Path("feedback").mkdir()
    chats = Chats(dialog.Chatbot("bot", seed=0), Path("feedback"))
    key = chats.say(None, "Hello, my number is 4071.")["chat"]
    chats.say(key, "Are you a bot?")
    chats.rate(key, 1, 2, "That is not what I asked.", "How can I help you?")
    chats.rate(key, 3, 5, "", "")
    chats.rate(chats.say(None, runs.QUESTION)["chat"], 1, None, "That is too long.", "")

    options = ["--model", "bot", "--against", "base", "--detector", "digits"]
    options += ["--study", "study", "--turns", "3"]
    runs.command("selectivedp-dialog", "evaluate", "conversations.jsonl", *options)
    study = Study("study")
    for item, rater, choice, scores in [
        (0, "a", 0, (5, 2)),
        (0, "b", 1, (1, 4)),
        (1, "a", None, (3, 3)),
        (1, "b", 0, (4, 3)),
        (2, "a", 1, (2, 5)),
    ]:
        study.rate(item, rater * 16, choice, scores)

    style = dialog.Style("style.json")
    style.rate("I like it because it is cheap.", 5)
    style.rate("It is cheap, and it is near, and it is new!", 1)
    style.rate("Go there because it is near.", 4)
    style.rate("No!", 2)


def observed():
    """Open, resume and train again what is in the current folder, which this changes."""
    resumed = {}
    for name in runs.UNFINISHED:
        result = runs.unfinished_trainer(name).train(resume_from_checkpoint=True)
        resumed[name] = finished(f"unfinished/{name}") | {"lost_steps": result.lost_steps}
    bot = runs.train_unfinished_bot(resume=True)
    resumed["bot"] = finished("unfinished/bot") | {"effects": runs.effects(bot)}

    trained_again = {
        "model": runs.train_again(JFTTrainer, "model").privacy.to_dict(),
        "recurrent": runs.train_again(SelectiveDPSGDTrainer, "recurrent").privacy.to_dict(),
    }
    bot = dialog.Chatbot("bot", seed=0)
    study = Study("study")
    return {
        "probe_scores": {name: runs.probe_scores(name) for name in ("model", "recurrent", "bot")},
        "resumed": resumed,
        "trained_again": trained_again,
        "bot": {
            "effects": runs.effects(bot),
            "ranking": runs.ranking(bot),
            "proposals": runs.proposals(bot),
            "steering": runs.steering(bot),
        },
        "study_summary": runs.command("selectivedp-dialog", "evaluate", "study"),
        "next_items": {digit * 16: study.next_for(digit * 16) for digit in "bcdef012"},
        "style_rules": list(map(str, dialog.Style("style.json").user.rules)),
    }


def finished(folder):
    privacy = runs.read_json(f"{folder}/privacy.json")
    return {"privacy": privacy, "probe_scores": runs.probe_scores(folder)}


def main():
    data = runs.DATA.resolve()
    if Path(selectivedp.__file__).resolve().parents[1] == data.parents[2]:
        sys.exit("this is today's code; put commit 857ad1b on the path")
    shutil.rmtree(data, ignore_errors=True)
    data.mkdir()
    with contextlib.chdir(data):  # so that no file can name a path outside it
        write_inputs()
        write_detection()
        write_models()
        write_unfinished()
        write_bot()
        write_ratings()
    for pattern in ("*.html", "*.md", "*.png"):  # for people; no program opens them
        for path in list(data.rglob(pattern)):
            path.unlink()
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(data, scratch, dirs_exist_ok=True)
        with contextlib.chdir(scratch):
            expected = observed()
    (data / "expected.json").write_text(json.dumps(expected, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main()
