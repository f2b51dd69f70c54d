"""Writing the items of a study."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from selectivedp.files import require_unused
from selectivedp.progress import progress_bar
from selectivedp_dialog.chatbot import Chatbot
from selectivedp_dialog.data.conversation import Conversation, chat_of
from selectivedp_dialog.data.views import screened
from selectivedp_dialog.evaluation.automatic import sample_turns
from selectivedp_dialog.evaluation.study import Study


def create_study(
    folder: Path,
    bots: Mapping[str, Chatbot],
    conversations: Sequence[Conversation],
    items: int = 50,
    seed: int = 0,
    progress: bool = True,
) -> Study:
    """Both bots answer a sample of contexts. Raters read those, so they are screened first."""
    require_unused(folder)
    contexts = [
        Conversation(chat_of((message.role, message.content) for message in messages[:-1]))
        for messages in sample_turns(conversations, items, seed)
    ]
    written = []
    detector = next(iter(bots.values())).detector
    with progress_bar("Replying", progress) as show:
        for context in screened(contexts, detector, progress=progress):
            messages = [{"role": m.role, "content": m.content} for m in context.messages()]
            replies = [bot.reply(messages).text for bot in bots.values()]
            written.append({"context": messages, "replies": replies})
            show(len(written), len(contexts))
    return Study.create(folder, list(bots), written)
