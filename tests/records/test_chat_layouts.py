import json

import chats
import datasets
import pandas as pd
import pytest

from selectivedp.errors import InputError
from selectivedp.records import UnitSurvey, as_chats, load_records

ASK, REPLY = "I'm Ann", 'Hi "Ann"'
CHAT = [{"role": "user", "content": ASK}, {"role": "assistant", "content": REPLY}]
SHAREGPT = [{"from": "human", "value": ASK}, {"from": "gpt", "value": REPLY}]
LAYOUTS = {
    "ShareGPT": {"id": "a", "conversations": SHAREGPT},
    "support roles": {"messages": [CHAT[0] | {"role": "Customer"}, CHAT[1] | {"role": "agent"}]},
    "speaker and text": {
        "conversation": [{"speaker": "client", "text": ASK}, {"speaker": "Bot", "text": REPLY}]
    },
    "Alpaca": {"instruction": ASK, "input": "", "output": REPLY},
    "completion": {"Prompt": ASK, "Completion": REPLY},
    "completion as messages": {"prompt": CHAT[:1], "completion": CHAT[1:]},
    "question": {"question": ASK, "answer": REPLY},
}
SAVERS = {
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.json": pd.DataFrame.to_json,
    "a.csv": pd.DataFrame.to_csv,  # a list is written as Python prints it
    "a.xlsx": lambda frame, path: frame.to_excel(path),
    "a.parquet": pd.DataFrame.to_parquet,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_chat_in_every_format(tmp_path, layout):
    for name, save in SAVERS.items():
        save(pd.DataFrame([LAYOUTS[layout]] * 2), tmp_path / name)
        assert [record.messages() for record in load_records(tmp_path / name)] == [CHAT] * 2


def test_messages_as_numpy_prints_them(tmp_path):
    rows = [{"messages": [*CHAT, {"role": "assistant", "tool_calls": [chats.call(a="} {")]}]}]
    datasets.Dataset.from_list(rows).to_pandas().to_csv(tmp_path / "a.csv")
    assert load_records(tmp_path / "a.csv") == load_records(rows)


def test_alpacas_other_columns_join_the_chat():
    row = {"system": "Be kind", "history": [[ASK, REPLY]], "instruction": "Add", "input": "1 + 1"}
    [record] = load_records([row | {"output": 2}])
    contents = [message["content"] for message in record.messages()]
    assert contents == ["Be kind", ASK, REPLY, "Add\n\n1 + 1", "2"]
    assert [turn.learned for turn in record.turns] == [False] * 5 + [True]


@pytest.mark.parametrize(
    "document", [{"conversations": SHAREGPT}, {"conversations": [{"messages": CHAT}]}]
)
def test_conversations_may_be_one_chat_or_the_list_of_them(tmp_path, document):
    (tmp_path / "a.json").write_text(json.dumps(document))
    assert [record.messages() for record in load_records(tmp_path / "a.json")] == [CHAT]


FUNCTION = {"name": "find", "arguments": {"city": "Köln"}}
USE = {"type": "tool_use", "id": "t1", "name": "find", "input": {"city": "Köln"}}
CALLS = {
    "transformers": [
        {"role": "assistant", "tool_calls": [{"type": "function", "function": FUNCTION}]},
        {"role": "tool", "content": {"found": 1}},
    ],
    "older OpenAI": [
        {"role": "assistant", "function_call": FUNCTION | {"arguments": '{"city":"K\\u00f6ln"}'}},
        {"role": "function", "name": "find", "content": '{"found": 1}'},
    ],
    "Anthropic": [
        {"role": "assistant", "content": [USE]},
        {"role": "user", "content": [{"type": "tool_result", "content": '{"found": 1}'}]},
    ],
    "ShareGPT": [
        {"from": "function_call", "value": json.dumps(FUNCTION)},
        {"from": "observation", "value": '{"found": 1}'},
    ],
}


@pytest.mark.parametrize("form", CALLS)
def test_every_form_of_a_call_gives_the_same_messages(form):
    bare = [tool["function"] for tool in chats.TOOLS]
    [record] = load_records([{"messages": CALLS[form], "tools": json.dumps(bare)}])
    asked, answered = record.messages()
    assert [call["function"] for call in asked["tool_calls"]] == [FUNCTION]
    assert (answered["role"], answered["content"]) == ("tool", '{"found": 1}')
    assert record.tools() == chats.TOOLS


def test_tools_do_not_move_a_rows_own_spans():
    [record] = load_records([{"tools": chats.TOOLS, "messages": CHAT, "spans": [[10, 13]]}])
    assert [text for text, label in record.pieces() if label] == ["Ann"]
    assert record.tools() == chats.TOOLS


def test_a_declared_secret_is_found_through_jsons_escapes():
    [record] = load_records([chats.with_call() | {"who": "José"}], secret_columns=["who"])
    assert [text for text, label in record.pieces() if label] == ["Jos\\u00e9"]


def message_rows(times=("1", "2"), speakers=("customer", "agent"), text="text"):
    """Two conversations, mixed, with the newest message first."""
    messages = list(zip(times, speakers, (ASK, REPLY), strict=True))
    return [
        {"conversation_id": chat, "created_at": time, "speaker": speaker, text: said}
        for time, speaker, said in reversed(messages)
        for chat in (1, 2)
    ]


@pytest.mark.parametrize(
    "how",
    [
        {"times": (9, 10)},
        {"times": ("2024-01-05T10:00+01:00", "2024-01-05 09:30Z")},
        {"times": ("1/5/2024 9:59 AM", "1/5/2024 10:00 AM")},
        {"speakers": ("Ann Lee", "Support agent")},
        {"text": "Message"},
    ],
)
def test_rows_of_messages_join_into_their_conversations(how):
    records = load_records(message_rows(**how))
    assert len(records) == 4 and records[0].unit_column() == "conversation_id"
    assert [(chat.unit, chat.messages()) for chat in as_chats(records)] == [
        ("1", CHAT),
        ("2", CHAT),
    ]


def test_rows_stay_in_their_order_if_the_times_leave_it_open_and_names_stay_out():
    rows = message_rows(times=("02/01/2024", "01/02/2024"), speakers=("Ann Lee", "Bo Yu"))
    assert as_chats(load_records(rows))[0].text == f"speaker 1: {REPLY}\nspeaker 2: {ASK}"


def test_a_secret_column_counts_throughout_a_conversation():
    rows = [row | {"name": "Ann" * (row["speaker"] == "customer")} for row in message_rows()]
    assert all(record.spans for record in load_records(iter(rows), secret_columns=["name"]))


def test_a_customer_with_several_conversations_needs_a_choice():
    def survey(rows, **options):
        list((watcher := UnitSurvey()).watch(load_records(rows, **options)))
        watcher.require_choice()
        return watcher.column()

    own = [row | {"customer_id": row["conversation_id"]} for row in message_rows()]
    shared = [row | {"customer_id": 7} for row in message_rows()]
    assert survey(own) == "conversation_id"
    assert survey(shared, unit_column="customer_id") == "customer_id"
    assert len(as_chats(load_records(shared, unit_column="customer_id"))) == 2
    assert len(as_chats(load_records(shared, unit_column="none"))) == 4
    with pytest.raises(InputError, match="ids repeat in 'customer_id'"):
        survey(shared)
