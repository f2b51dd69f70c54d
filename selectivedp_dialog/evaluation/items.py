"""Writing the items of a study."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from selectivedp.files import require_unused
from selectivedp.progress import progress_bar
from selectivedp_dialog.chatbot import Chatbot
from selectivedp_dialog.data.conversation import Conversation
from selectivedp_dialog.data.views import screened_at
from selectivedp_dialog.evaluation.automatic import sample_places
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
    places, written = sample_places(conversations, items, seed), []
    detector = next(iter(bots.values())).detector
    views = screened_at(conversations, places, detector, progress)
    with progress_bar("Replying", progress) as show:
        for *context, _ in views:
            messages = [{"role": each.role, "content": each.content} for each in context]
            replies = [bot.reply(messages).text for bot in bots.values()]
            written.append({"context": messages, "replies": replies})
            show(len(written), len(places))
    return Study.create(folder, list(bots), written)
