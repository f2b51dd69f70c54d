"""A bot's unit and secret columns hold for all that it learns."""

import json

import pytest
import tiny
from typer.testing import CliRunner

from selectivedp import InputError, JFTTrainer
from selectivedp_dialog import Chatbot, imitate, load_conversations, refine
from selectivedp_dialog.cli import app
from selectivedp_dialog.data.load import as_in_training, to_learn_from

pytestmark = pytest.mark.usefixtures("tiny_screen")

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
    with pytest.raises(InputError, match="the secret column 'word'"):
        to_learn_from(load_conversations(ROWS, unit_column="customer"), settings)
    alike = load_conversations(ROWS, unit_column="Customer", secret_columns=["Word"])
    assert len(to_learn_from(alike, settings)) == 9


def test_a_part_that_has_another_unit_column_is_reported(folder):
    bot, rows = Chatbot(folder), [{"ticket": 1, "messages": MESSAGES}]
    refine(bot, load_conversations(rows, unit_column="ticket"), turns=1, candidates=1)
    assert 'the unit column "ticket"' in " ".join(bot.privacy.notes)


def test_what_is_learned_later_stops_on_a_repeated_id(folder, tmp_path):
    command = f"refine {folder.parent}/rows.jsonl --model {folder.parent}/model --out {tmp_path}"
    command += " --detector digits --turns 1 --candidates 1"
    assert "--unit COLUMN" in str(CliRunner().invoke(app, command).exception)
    CliRunner().invoke(app, f"{command} --unit customer", catch_exceptions=False)
    bot = Chatbot(tmp_path)
    assert [entry.name for entry in bot.privacy.phases] == ["refinement"]
    assert bot.privacy.unit_column == bot.settings.unit_column == "customer"
    assert BY_CONVERSATION not in " ".join(bot.privacy.notes)


def test_the_flags_say_how_to_read_rows_without_the_bots_columns(folder, tmp_path):
    (tmp_path / "rows.jsonl").write_text(json.dumps({"messages": MESSAGES}))
    command = f"refine {tmp_path}/rows.jsonl --model {folder} --out {tmp_path}/new"
    command += " --turns 1 --candidates 1 --unit none --secret-columns ''"
    CliRunner().invoke(app, command, catch_exceptions=False)
    assert BY_CONVERSATION in " ".join(Chatbot(tmp_path / "new").privacy.notes)


def test_demonstrations_stop_on_a_repeated_id(folder, encoder):
    bot = Chatbot(folder.parent / "model", detector="digits")
    row = {"user": "ann", "message": "Hi", "reply": "Yes"}
    picks = [row | {"conversation": n, "picked": n % 2} for n in range(4)]
    quick = {"method": "dpsgd", "max_steps": 1, "progress": False}
    with pytest.raises(InputError, match="ids repeat in 'user'"):
        imitate(bot, picks, encoder, **quick)
    imitate(bot, picks, encoder, unit_column="user", **quick)
    assert bot.privacy.units == 1


def test_a_model_from_the_trainer_keeps_its_columns(folder, tmp_path):
    options = {"unit_column": "customer", "secret_columns": ["word"], "method": "dpsgd"}
    JFTTrainer(folder.parent / "model", ROWS, output_dir=tmp_path, max_steps=1, **options).train()
    first, *_ = to_learn_from(ROWS, Chatbot(tmp_path, detector="digits").settings)
    assert (first.chat.unit, first.feedback) == ("c0", {1: "Repeat <SECRET> to me"})


def test_secrets_that_recur_are_counted_under_dpsgd_too(quick, caplog):
    rows = [{"messages": [MESSAGES[0], {"role": "assistant", "content": "It is 4155"}]}] * 3
    quick(rows, method="dpsgd", detector="digits", max_steps=1)
    assert "1 of 1 distinct secrets occur in more than one unit" in caplog.text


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
