"""Private persuasion and chat bots, on selectivedp."""

from typing import TYPE_CHECKING

from selectivedp.lazy import on_first_use

if TYPE_CHECKING:
    from selectivedp_dialog.chatbot import Chatbot as Chatbot
    from selectivedp_dialog.chatbot import Reply as Reply
    from selectivedp_dialog.data.conversation import Message as Message
    from selectivedp_dialog.data.load import load_conversations as load_conversations
    from selectivedp_dialog.emotion.estimator import Emotions as Emotions
    from selectivedp_dialog.emotion.part import LiftMood as LiftMood
    from selectivedp_dialog.evaluation.automatic import evaluate as evaluate
    from selectivedp_dialog.guidelines.part import Guidelines as Guidelines
    from selectivedp_dialog.mistakes.consistency import Consistency as Consistency
    from selectivedp_dialog.persona.part import Persona as Persona
    from selectivedp_dialog.persuasion.planner import Strategies as Strategies
    from selectivedp_dialog.pipeline.parts import Candidate as Candidate
    from selectivedp_dialog.pipeline.parts import Context as Context
    from selectivedp_dialog.pipeline.parts import Part as Part
    from selectivedp_dialog.style.part import Style as Style
    from selectivedp_dialog.training.autoreply import search_replies as search_replies
    from selectivedp_dialog.training.bot import train_bot as train_bot
    from selectivedp_dialog.training.emotion import learn_emotion as learn_emotion
    from selectivedp_dialog.training.imitation import imitate as imitate
    from selectivedp_dialog.training.juicer import learn_from_feedback as learn_from_feedback
    from selectivedp_dialog.training.refinement import refine as refine

_LAZY = {
    "Candidate": "pipeline.parts",
    "Chatbot": "chatbot",
    "Consistency": "mistakes.consistency",
    "Context": "pipeline.parts",
    "Emotions": "emotion.estimator",
    "Guidelines": "guidelines.part",
    "LiftMood": "emotion.part",
    "Message": "data.conversation",
    "Part": "pipeline.parts",
    "Persona": "persona.part",
    "Reply": "chatbot",
    "Strategies": "persuasion.planner",
    "Style": "style.part",
    "evaluate": "evaluation.automatic",
    "imitate": "training.imitation",
    "learn_emotion": "training.emotion",
    "learn_from_feedback": "training.juicer",
    "load_conversations": "data.load",
    "refine": "training.refinement",
    "search_replies": "training.autoreply",
    "train_bot": "training.bot",
}
__all__ = list(_LAZY)
__getattr__ = on_first_use(__name__, _LAZY)
