"""The `selectivedp-dialog` command. Each command imports its heavy libraries when it runs."""

from selectivedp.cli import new_app, run
from selectivedp_dialog.cli import evaluate, improve, talk, train

app = new_app("Train private persuasion and chat bots, talk to them and compare them.")
_IMPROVE = improve.refine, improve.imitate, improve.autoreply, improve.learn, improve.emotion
for command in (train.train, talk.chat, talk.serve, evaluate.evaluate, *_IMPROVE):
    app.command()(command)


def main() -> None:
    run(app)
