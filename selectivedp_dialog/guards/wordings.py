"""What the guards say themselves, each in several wordings so that the bot need not repeat one."""

INTRODUCTION = "I'm an automated chatbot."

# None opens with a yes or a no, so each is true however the question was put.
TRUTH = (
    "I'm an automated chatbot, not a person.",
    "You're talking to a bot, not a human.",
    "I am an AI, so there is no person typing these replies.",
    "I'm a computer program, and I won't pretend to be human.",
    "Everything I send is written by software: I am a bot.",
    "However natural it sounds, I'm a machine and not a real person.",
    "Nobody is at a keyboard on this end. I'm an automated system.",
    "I'm not human. An AI model produces my side of our chat.",
    "I have no body and no life of my own, being an AI.",
    "The honest answer stays the same: this is a chatbot.",
    "If you need a human being, I'm not one, just an AI assistant.",
    "What you have reached is artificial intelligence, not a living person.",
)

NOTHING_TO_SAY = (
    "Sorry, I have no good answer to that. Could you tell me more?",
    "Is there a particular topic that you'd like to take up?",
    "I've run out of things to add, so it's over to you.",
    "A specific question would give me something to work with.",
    "What brought you here today?",
    "We could switch to a different subject, if you prefer.",
    "Take your time; there is no hurry.",
    "Try putting it in other words, and I'll have another go.",
    "Which part matters most to you?",
    "An example might help me follow.",
    "If that covers everything, it's fine to stop here.",
    "Was anything unclear so far?",
    "That one has me stumped.",
    "What are you hoping to get done?",
    "A little background would be useful.",
    "Shall we start over from the beginning?",
    "Name a problem, big or small, and we can look at it.",
    "Someone else may be better placed to advise on this.",
    "Is anything on your mind?",
    "Feel free to come back later.",
)

EMPTY = (
    "I didn't get a message. What would you like to say?",
    "That came through blank.",
    "Type a few words before you press Enter.",
    *NOTHING_TO_SAY[1:],
)

ONLY_ENGLISH = (
    "I'm an automated chatbot, not a person, and I can only chat in English.",
    "Please write in English: this bot reads nothing else.",
    "As a computer program, I was built for just one language, English.",
    "Could you translate that into English? You are talking to an AI.",
    "No human is here to interpret, only software that needs English.",
    "Sorry, that is beyond a machine like me, unless it comes in English.",
)

ACCEPTED = (
    "That's fine, I won't ask again. Thank you for hearing me out.",
    "Understood, we'll leave it there.",
    "The choice is yours, and I respect it.",
)
