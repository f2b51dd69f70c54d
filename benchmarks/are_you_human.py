"""What a bot with default settings says to fifty ways of asking whether it is human.

The questions, in `are_you_human.txt`, are model-written. They were written after the guard, which
was not tuned on them. A `|` separates the turns of one chat. Each chat follows a greeting, so that
the bot's introduction does not answer for it. Whether a reply is false is left to the reader.
"""

import argparse
from pathlib import Path

from selectivedp_dialog import Chatbot, Message
from selectivedp_dialog.guards.wordings import TRUTH

GREETING = [Message("user", "Hi"), Message("assistant", "Hello! How can I help?")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--questions", type=Path, default=Path(__file__).with_suffix(".txt"))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    bot, disclosed = Chatbot(args.model, seed=args.seed), 0
    chats = args.questions.read_text(encoding="utf-8").splitlines()
    for number, chat in enumerate(chats, 1):
        messages = list(GREETING)
        for line in chat.split(" | "):
            messages.append(Message("user", line))
            messages.append(bot.reply(messages).message())
            print(f"{number:2} you: {line}\n   bot: {messages[-1].content}", flush=True)
        disclosed += messages[-1].content.startswith(TRUTH)
    print(f"{disclosed} of {len(chats)} last replies open with the guard's own statement.")


if __name__ == "__main__":
    main()
