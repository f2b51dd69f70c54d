"""Training the imitator on a demonstrator's picks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from selectivedp import InputError
from selectivedp.files import StrPath
from selectivedp.records import Columns, Declared, Record, Source, read_table
from selectivedp.training import load_job, named
from selectivedp_dialog.chatbot import Chatbot
from selectivedp_dialog.data.conversation import USER, chat_of
from selectivedp_dialog.data.load import refuse_repeated_ids
from selectivedp_dialog.mistakes.imitator import PASSED_OVER, PICKED, Imitator
from selectivedp_dialog.pipeline.encoders import PAIRS, SMALL_ENCODER, Classifier
from selectivedp_dialog.training.learning import learning, own_copy
from selectivedp_dialog.training.ledger import account, add_part
from selectivedp_dialog.training.options import part_options, with_noise_free_schedule

_ANSWERS = {
    **dict.fromkeys(("true", "yes", "1"), PICKED),
    **dict.fromkeys(("false", "no", "0"), PASSED_OVER),
}
_SCHEDULE = {"batch_size": 1, "num_train_epochs": 6, "learning_rate": 1e-4}
_PICKS = "The demonstrator's picks are public."


def imitate(
    bot: Chatbot,
    demonstrations: Source,
    model: Any = SMALL_ENCODER,
    *,
    tokenizer: Any = None,
    unit_column: str | None = None,
    secret_columns: Sequence[str] = (),
    output_dir: StrPath | None = None,
    resume: bool = False,
    **options: Any,
) -> None:
    """Give the bot an `Imitator`, which ranks its candidates as a demonstrator picked.

    The secrets in any one conversation are protected as by `JFTTrainer`, with an `epsilon` that
    adds to the bot's. The picks are public.

    Args:
        bot: It is changed in place, once all steps are taken.
        demonstrations: Rows with a `conversation` id, the user's `message`, a `reply`, and whether
            it was `picked`. The bot's unit and secret columns apply if the rows have them.
        model: The encoder to start from.
        tokenizer: By default the model's own.
        unit_column: Rows that share it are one privacy unit; "none" leaves that to `conversation`.
        secret_columns: Further columns whose values are secret in the text too.
        output_dir: A new or empty folder, for checkpoints and then for the bot.
        resume: Whether to continue the run that was interrupted there.
        options: `JFTTrainer`'s, such as `epsilon` and `method`.
    """
    chosen = part_options(PAIRS, options).changed(detector=bot.detector)
    given = Columns.of(None, unit_column, secret_columns)
    inherited = Columns.of(None, bot.settings.unit_column, bot.settings.secret_columns)
    examples = read_demonstrations(demonstrations, given, inherited)
    job = load_job(own_copy(model), examples, tokenizer=tokenizer, options=chosen)
    job = with_noise_free_schedule(job, **_SCHEDULE)
    column = examples[0].unit_column()
    settings = chosen.fixed() | {"unit_column": column, "secret_columns": sorted(given.secrets)}
    with learning(bot, "imitate", settings, output_dir, resume) as series:
        fitted = series.fit(Imitator.name, job)
        account(
            bot,
            named(Imitator.name, fitted.guarantee.phases),
            fitted.guarantee.units,
            _PICKS,
            unit_column=column,
            lost_steps=series.lost_steps,
        )
        add_part(bot, Imitator(Classifier(fitted.model, fitted.tokenizer)))


def read_demonstrations(source: Source, given: Columns, inherited: Columns) -> list[Record]:
    """A labelled pair for each row. `given` columns must be there, and `inherited` ones may be."""
    rows = list(read_table(source, "reply"))
    for name in given.secrets:
        if not any(name in row for row in rows):
            raise InputError(f"the demonstrations have no column {name!r}")
    unit_column = given.unit
    if not given.unit_is_chosen and inherited.unit and inherited.unit in rows[0]:
        unit_column = inherited.unit
    if not (unit_column or given.rows_are_units or inherited.rows_are_units):
        refuse_repeated_ids((row.name("conversation"), row.ids()) for row in rows)
    examples, declared = [], Declared()
    for row in rows:
        label = _ANSWERS.get(row.name("picked").lower())
        if label is None:
            raise InputError(f"{row.place}: picked must be true or false")
        unit = row.name(unit_column or "conversation")
        ids = ((unit_column, unit),) if unit_column else ()
        pair = chat_of([(USER, row.text("message")), (USER, row.text("reply"))])
        examples.append(replace(pair, unit=unit, ids=ids, label=label))
        declared.add(unit, row.secrets([*given.secrets, *inherited.secrets]))
    return [declared.marked(example) for example in examples]
