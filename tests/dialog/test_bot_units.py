"""A bot's unit and secret columns hold for all that it learns."""

import json

import pytest
import tiny
from typer.testing import CliRunner

from selectivedp import InputError
from selectivedp_dialog import Chatbot, imitate, load_conversations, refine
from selectivedp_dialog.cli import app
from selectivedp_dialog.data.load import as_in_training, to_learn_from

MESSAGES = [
    {"role": "user", "content": "I typed biscuit"},
    {"role": "assistant", "content": "Thanks", "feedback": "Repeat biscuit to me"},
]
ROWS = [{"customer": f"c{n % 4}", "word": "biscuit", "messages": MESSAGES} for n in range(12)]
BY_CONVERSATION = "k-fold group privacy"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("by-customer")
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    model = tiny.save_language_model(folder / "model")
    command = f"train {folder}/rows.jsonl --model {model} --out {folder}/bot --detector digits"
    command += " --max-steps 1 --holdout 0.25 --secret-columns word"
    refused = CliRunner().invoke(app, command).exception
    assert "--unit COLUMN" in str(refused) and "--unit none" in str(refused)
    CliRunner().invoke(app, f"{command} --unit customer", catch_exceptions=False)
    return folder / "bot"


def test_the_report_names_the_unit_and_the_secret_columns(folder):
    report = Chatbot(folder).privacy
    assert (report.unit_column, report.units, report.columns.secrets) == ("customer", 3, ("word",))
    assert not report.supplied_spans
    assert BY_CONVERSATION not in " ".join(report.notes)


def test_later_parts_keep_the_unit_the_holdout_and_the_secrets(folder):
    bot = Chatbot(folder)
    kept, unseen = as_in_training(ROWS, bot.settings)
    assert (len(kept), len(unseen)) == (9, 3)
    assert not {each.chat.unit for each in kept} & {each.chat.unit for each in unseen}
    assert [kept[0].chat.text[start:end] for start, end, _ in kept[0].chat.spans] == ["biscuit"]
    assert kept[0].feedback == {1: "Repeat <SECRET> to me"}
    refine(bot, ROWS, turns=1, candidates=1, progress=False)
    assert BY_CONVERSATION not in " ".join(bot.privacy.notes)


@pytest.mark.parametrize("column", ["customer", "word"])
def test_rows_without_one_of_the_bots_columns_are_refused(folder, column):
    rows = [{name: row[name] for name in row if name != column} for row in ROWS]
    with pytest.raises(InputError, match=f"trained with the column '{column}'"):
        to_learn_from(rows, Chatbot(folder).settings)


def test_conversations_that_were_loaded_by_another_unit_are_refused(folder):
    settings = Chatbot(folder).settings
    with pytest.raises(InputError, match="with that unit_column"):
        to_learn_from(load_conversations(ROWS), settings)
    assert len(to_learn_from(load_conversations(ROWS, unit_column="customer"), settings)) == 9


def test_data_that_has_no_such_column_is_reported_by_conversation(folder, encoder, tmp_path):
    bot = Chatbot(folder)
    (tmp_path / "chat-1.json").write_text(json.dumps({"format_version": 1, "messages": MESSAGES}))
    assert len(to_learn_from(tmp_path, bot.settings)) == 1

    picks = [
        {"conversation": n, "message": "Hi", "reply": "Yes", "picked": n % 2} for n in range(4)
    ]
    quick = {"method": "dpsgd", "max_steps": 1, "progress": False}
    imitate(bot, [row | {"customer": "c1"} for row in picks], encoder, **quick)
    assert BY_CONVERSATION not in " ".join(bot.privacy.notes)
    imitate(bot, picks, encoder, **quick)
    assert BY_CONVERSATION in " ".join(bot.privacy.notes)
