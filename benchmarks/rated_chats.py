"""Public corpora as rated chats, in the form that the page collects."""

import json
import random
import re
from pathlib import Path
from statistics import fmean


def dbdc(data: Path) -> list[dict]:
    """A turn is bad if half of its 30 raters saw a breakdown, and good if half saw none."""

    def message(turn: dict) -> dict:
        votes = turn.get("votes", {})
        rating = 1 if votes.get("X", 0) >= 15 else 5 if votes.get("O", 0) >= 15 else None
        role = "assistant" if turn["speaker"] == "S" else "user"
        return {"role": role, "content": turn["text"], "rating": rating}

    lines = (data / "dbdc3/dev.jsonl").read_text(encoding="utf-8").splitlines()
    return _shuffled([list(map(message, json.loads(line)["turns"])) for line in lines])


def multiwoz(data: Path) -> list[dict]:
    """A reply is bad if the next turn's mean satisfaction is at most 2.5, and good from 3.5."""
    chats = []
    for block in (data / "uss_satisfaction/MWOZ.txt").read_text(encoding="utf-8").split("\n\n"):
        messages: list[dict] = []
        for role, text, _, scores in (line.split("\t") for line in block.split("\n") if line):
            if role == "USER" and text != "OVERALL" and messages and messages[-1]["role"] != "user":
                mean = fmean(map(int, scores.split(",")))
                messages[-1]["rating"] = 1 if mean <= 2.5 else 5 if mean >= 3.5 else None
            if text != "OVERALL":
                messages.append(
                    {"role": "user" if role == "USER" else "assistant", "content": text}
                )
        chats.append(messages)
    return _shuffled(chats)


def free_text(data: Path, name: str) -> list[dict]:
    """Chats that end in an error, the user's reaction and any correction; or in a good reply."""
    chats = []
    for line in (data / "freetext_feedback" / name).read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        turns = re.findall(r"<(user|system)>([^<]*)", row["context"])
        messages = [
            {"role": "user" if role == "user" else "assistant", "content": text.strip()}
            for role, text in turns
            if text.strip()
        ][-5:]
        target = row["target"].strip(" -")
        reply = {"content": target, "rating": 5}
        if row["error_text"]:
            reply = {"content": row["error_text"].strip(), "rating": 1, "correction": target}
        if messages and messages[-1]["role"] == "user":
            after = [{"role": "user", "content": row["user_reaction"].strip()}] * bool(
                row["error_text"]
            )
            chats.append([*messages, {"role": "assistant", **reply}, *after])
    return _shuffled(chats)


def _shuffled(chats: list[list[dict]]) -> list[dict]:
    return [{"messages": each} for each in random.Random(0).sample(chats, len(chats))]
