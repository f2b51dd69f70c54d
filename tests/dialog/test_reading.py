"""Conversations from files, as people save them."""

import csv
import json

import pytest
import toy

from selectivedp import InputError
from selectivedp_dialog import load_conversations

TURNS = [
    ["B2", "B4", "Turn", "Unit", "er_label_1"],
    ["007", "0", "0", "Hello, there.", "greeting"],
    ["007", "0", "0", 'They are "sad".', "emotion-appeal"],
    ["7", "0", "0", "Hi.", "greeting"],
    ["007", "1", "0", "Oh\nno.", ""],
]
INFO = [["B2", "B4", "B6", "open.x"], ["007", "0", "9", "1"], ["007", "1", "0.5", "4.5"]]


def write(path, rows, delimiter=",", encoding="utf-8", title=(), shout=False):
    with path.open("w", encoding=encoding, newline="") as file:
        header = [name.upper() for name in rows[0]] if shout else rows[0]
        csv.writer(file, delimiter=delimiter).writerows([*title, header, [], *rows[1:]])
    return path


@pytest.mark.parametrize(
    "saved",
    [{}, {"delimiter": ";", "encoding": "utf-8-sig"}, {"title": [["Export"], []], "shout": True}],
)
def test_the_published_files_become_conversations(tmp_path, saved):
    write(tmp_path / "300_dialog.csv", TURNS, **saved)
    others = [
        ["Unit", "Turn", "B4", "B2"],
        ["Later.", 1, 0, "x"],
        ["First.", 0, 1, "x"],
        ["Lost", 0, 0, "7"],
    ]
    write(tmp_path / "full_dialog.csv", others, **saved)
    write(tmp_path / "full_info.csv", INFO, **saved)
    first, second, third = load_conversations(tmp_path)
    assert first.chat.text == 'assistant: Hello, there. They are "sad".\nuser: Oh no.'
    labelled = [(first.content(*each[:3]).text, each.strategy) for each in first.sentences]
    assert labelled == [("Hello, there.", "none"), ('They are "sad".', "emotion-appeal")]
    assert (first.traits, first.donation) == ({"open": 4.5}, 0.5)
    assert (second.chat.unit, second.text(0)) == ("7", "Hi.")
    assert (third.chat.text, third.sentences) == ("user: First.\nassistant: Later.", ())


@pytest.mark.parametrize(
    ("cell", "value"), [("0,5", 0.5), (" 2 ", 2), ("", None), ("1,234", "error")]
)
def test_a_donation_is_read_unless_it_is_ambiguous(cell, value):
    rows = [toy.conversations(1)[0] | {"donation": cell}]
    if value == "error":
        with pytest.raises(InputError, match="record 1: donation must be a number"):
            load_conversations(rows)
    else:
        assert load_conversations(rows)[0].donation == value


def test_a_speakers_messages_in_a_row_are_one_turn_with_their_spans(tmp_path):
    messages = [
        {"role": "User", "content": "Hi"},
        {"role": "user", "content": "I am\nAnn", "spans": [[5, 8]]},
        {"role": "assistant", "content": "Hello <SECRET>", "rating": 2, "feedback": "Too short"},
    ]
    (tmp_path / "chats.jsonl").write_text(json.dumps({"Messages": messages}))
    [found] = load_conversations(tmp_path / "chats.jsonl")
    assert found.text(0) == "Hi I am Ann"
    assert [found.chat.text[start:end] for start, end, _ in found.chat.spans] == ["Ann", "<SECRET>"]
    assert (found.verdicts(), found.feedback) == ({1: False}, {1: "Too short"})


@pytest.mark.parametrize(
    ("message", "problem"),
    [
        ({"role": "Marta"}, "record 1, message 1: the role must be"),
        ({"reasoning_content": "Well"}, "record 1: a bot learns no tool calls"),
        ({"rating": 6}, "rating must be from 1 to 5"),
        ({"role": "user", "rating": 1}, "belongs on the assistant's message"),
        ({"strategy": "a]b"}, "a strategy is a public name"),
        ({"role": "user"}, "no message with the role 'assistant'"),
    ],
)
def test_a_bad_message_is_refused_by_its_place(message, problem):
    with pytest.raises(InputError, match=problem) as error:
        load_conversations([{"messages": [{"role": "assistant", "content": "Hi"} | message]}])
    assert "Marta" not in str(error.value)


@pytest.mark.parametrize(
    "rows",
    [
        [
            ["conversations", "who"],
            ["[{'from': 'human', 'value': 'Ann here'}, {'from': 'gpt', 'value': 'Hi'}]", "Ann"],
        ],
        [["instruction", "input", "output", "who"], ["Ann", "here", "Hi", "Ann"]],
        [
            ["id", "chat_id", "speaker", "text", "who"],
            [1, 7, "customer", "Ann here", ""],
            [2, 7, "agent", "Hi", "Ann"],
        ],
    ],
)
def test_a_bot_reads_the_layouts_that_training_does(tmp_path, rows):
    write(tmp_path / "chats.csv", rows)
    [found] = load_conversations(tmp_path, secret_columns=["who"])
    assert (found.chat.text, found.chat.spans) == (
        "user: Ann here\nassistant: Hi",
        ((6, 9, "WHO"),),
    )


def test_a_folder_of_something_else_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no file"):
        load_conversations(tmp_path)
