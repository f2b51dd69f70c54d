"""What may be seen of conversations."""

import random
from collections.abc import Sequence
from dataclasses import replace

from selectivedp.detect import DetectorSpec, detect_records, with_screen
from selectivedp.progress import progress_bar
from selectivedp.records import Record, split_turns
from selectivedp.redact import Fakes, Replacer, redact_unit
from selectivedp_dialog.data.chats import with_masks_marked
from selectivedp_dialog.data.conversation import USER, Conversation, chat_of, tagged


def detected(
    conversations: Sequence[Conversation], detector: DetectorSpec, progress: bool = False
) -> list[Conversation]:
    """The conversations with their secrets marked."""
    chats = [conversation.chat for conversation in conversations]
    with progress_bar("Detecting secrets", progress) as show:
        chats = detect_records(chats, detector, lambda done: show(done, len(chats)))
    return [replace(each, chat=chat) for each, chat in zip(conversations, chats, strict=True)]


def replaced(conversation: Conversation, seed: int, replacer: Replacer | None = None) -> Conversation:
    """With fakes for its spans, and without what else is the user's or points into the text."""
    [chat] = redact_unit([conversation.chat], replacer or Fakes(), random.Random(seed))
    return Conversation(chat, ratings=conversation.ratings)


def screened(
    conversations: Sequence[Conversation],
    detector: DetectorSpec,
    replacer: Replacer | None = None,
    progress: bool = False,
) -> list[Conversation]:
    """The view that may be stored, or trained on without noise, with its written feedback."""
    marked = detected(list(map(_with_feedback, conversations)), with_screen(detector), progress)
    return [
        _feedback_apart(replaced(each, index, replacer), conversations[index])
        for index, each in enumerate(marked)
    ]


def _with_feedback(conversation: Conversation) -> Conversation:
    """Feedback is read as last messages, so that it shares its secrets with the chat."""
    turns = [(role.text, content) for role, content in split_turns(conversation.chat)]
    turns += [(USER, with_masks_marked(Record(text))) for text in conversation.feedback.values()]
    return replace(conversation, chat=replace(chat_of(turns), unit=conversation.chat.unit))


def _feedback_apart(view: Conversation, original: Conversation) -> Conversation:
    turns = [(role.text, content) for role, content in split_turns(view.chat)]
    count, tags = len(original.chat.turns), dict(enumerate(t.tag for t in original.chat.turns))
    feedback = dict(zip(original.feedback, (text.text for _, text in turns[count:]), strict=True))
    chat = replace(tagged(chat_of(turns[:count]), tags), unit=view.chat.unit)
    return replace(view, chat=chat, feedback=feedback)
