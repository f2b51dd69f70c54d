"""The chats that are open on the page, and the feedback that they leave."""

import secrets
from collections import OrderedDict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from selectivedp import InputError
from selectivedp.versioned import write_json
from selectivedp_dialog.chatbot import MAX_CHARACTERS, Chatbot, as_read
from selectivedp_dialog.data.conversation import BOT, USER, Conversation, Message, chat_of
from selectivedp_dialog.data.load import FEEDBACK_FORMAT
from selectivedp_dialog.data.views import screened

MAX_CHATS, MAX_MESSAGES = 1000, 400


@dataclass(repr=False)
class _Chat:
    messages: list[Message] = field(default_factory=list)
    ratings: dict[int, float] = field(default_factory=dict)
    feedback: dict[int, str] = field(default_factory=dict)
    corrections: dict[int, str] = field(default_factory=dict)
    name: str = field(default_factory=lambda: secrets.token_hex(8))  # not the key that opens it


class Chats:
    """A chat stays in memory. It is stored, screened, only once its user has rated a reply."""

    def __init__(self, bot: Chatbot, folder: Path) -> None:
        self._bot, self._folder = bot, folder
        self._open: OrderedDict[str, _Chat] = OrderedDict()

    def say(self, key: str | None, text: str) -> dict[str, Any]:
        """The reply as the page shows it. With no `key`, this starts a chat."""
        chat = _Chat() if key is None else self._find(key)
        if len(chat.messages) >= MAX_MESSAGES:
            raise InputError(f"a chat has at most {MAX_MESSAGES} messages; reload the page")
        message = Message(USER, as_read(text))
        reply = self._bot.reply([*chat.messages, message])
        chat.messages += [message, reply.message()]
        key = key or secrets.token_urlsafe(16)
        self._open[key] = chat
        if len(self._open) > MAX_CHATS:
            self._open.popitem(last=False)
        return {
            "chat": key,
            "turn": len(chat.messages) - 1,
            "text": reply.text,
            "plan": reply.plan.shown(),
            "dropped": [{"text": each.text, "why": each.dropped} for each in reply.dropped],
        }

    def rate(self, key: str, turn: int, rating: int | None, feedback: str, correction: str) -> None:
        chat = self._find(key)
        if turn not in range(len(chat.messages)) or chat.messages[turn].role != BOT:
            raise InputError("no such reply")
        if rating not in (None, *range(1, 6)) or not (rating or (feedback + correction).strip()):
            raise InputError("give a rating from 1 to 5, or some feedback")
        if max(len(feedback), len(correction)) > MAX_CHARACTERS:
            raise InputError(f"feedback has at most {MAX_CHARACTERS:,} characters")
        chat.ratings |= {turn: rating} if rating else {}
        chat.feedback |= {turn: as_read(feedback)} if feedback.strip() else {}
        chat.corrections |= {turn: as_read(correction)} if correction.strip() else {}
        self.store(key, now=True)

    def store(self, key: str, now: bool = False) -> None:
        """Bring a rated chat's file up to date, as far as two exchanges after its last rating."""
        chat = self._open.get(key)
        rated = [*chat.ratings, *chat.feedback, *chat.corrections] if chat else []
        if chat is None or not rated or not (now or len(chat.messages) <= max(rated) + 5):
            return
        record = chat_of((message.role, message.content) for message in chat.messages)
        whole = Conversation(record, (), chat.ratings, chat.feedback, chat.corrections)
        [view] = screened([whole], self._bot.detector, masks=True)
        notes: dict[str, Any] = {"rating": view.ratings, "feedback": view.feedback}
        notes["correction"], messages = view.corrections, []
        for turn, message in enumerate(view.messages()):
            known = {name: values[turn] for name, values in notes.items() if turn in values}
            messages.append({"role": message.role, "content": message.content} | known)
        fields = {"id": chat.name, "messages": messages}
        write_json(self._folder / f"chat-{chat.name}.json", FEEDBACK_FORMAT, fields)

    def _find(self, key: str) -> _Chat:
        if key not in self._open:
            raise InputError("this chat has ended; reload the page")
        self._open.move_to_end(key)
        return self._open[key]
