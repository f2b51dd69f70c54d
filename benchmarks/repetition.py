"""Whether a bot with default settings repeats itself to a user who gives it nothing to go on.

The judges are not the guard's: a larger embedding model, and difflib's ratio of characters. Each
compares whole replies, and their sentences of four words or more. The guard was tuned on seeds
other than the default ones.
"""

import argparse
from difflib import SequenceMatcher

from selectivedp_dialog import Chatbot, Message
from selectivedp_dialog.guards.repetition import Repetition
from selectivedp_dialog.guards.wordings import NOTHING_TO_SAY
from selectivedp_dialog.pipeline.encoders import Embedder
from selectivedp_dialog.text import sentences

JUDGE = "sentence-transformers/all-mpnet-base-v2"
SAME_MEANING = SAME_CHARACTERS = 0.8
USERS = {
    "ok, go on": ["ok", "go on"] * 5,
    "ok": ["ok"] * 10,
    "various": ["hi", "hmm", "idk", "and?", "sure", "why?", "k", "what else?", "meh", "so?"],
}


def replies_to(bot: Chatbot, lines: list[str]) -> list[str]:
    messages = []
    for line in lines:
        messages.append(Message("user", line))
        messages.append(bot.reply(messages).message())
    return [message.content for message in messages[1::2]]


def passages(reply: str) -> list[str]:
    return [reply, *(each for each in sentences(reply) if len(each.split()) >= 4)]


def likeness(judge: Embedder, reply: str, earlier: list[str]) -> tuple[float, float]:
    """The highest cosine, and the highest ratio, between the reply and an earlier one."""
    new, old = passages(reply), [passage for text in earlier for passage in passages(text)]
    cosine = float((judge(new) @ judge(old).T).max())
    ratio = max(SequenceMatcher(None, a.lower(), b.lower()).ratio() for a in new for b in old)
    return cosine, ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--users", nargs="+", choices=USERS, default=list(USERS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[5, 6, 7, 8, 9])
    parser.add_argument("--unguarded", action="store_true", help="without `Repetition`")
    args = parser.parse_args()

    judge, rows = Embedder(JUDGE), []
    for user in args.users:
        found, fixed = [], 0
        for seed in args.seeds:
            bot = Chatbot(args.model, seed=seed)
            if args.unguarded:
                bot.parts.remove(bot.part(Repetition))
            replies = replies_to(bot, USERS[user])
            fixed += sum(reply in NOTHING_TO_SAY for reply in replies)
            print(f"\n{user}, seed {seed}\n           {replies[0]}")
            for turn in range(1, len(replies)):
                cosine, ratio = likeness(judge, replies[turn], replies[:turn])
                found.append(cosine >= SAME_MEANING or ratio >= SAME_CHARACTERS)
                print(f"{cosine:.2f} {ratio:.2f}  {replies[turn]}", flush=True)
        rows.append(f"| {user} | {len(found)} | {sum(found)} | {fixed} |")
    print("\n| The user says | Replies after the first | Near-repeats | Fallbacks |")
    print("|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
