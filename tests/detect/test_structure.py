"""Secrets that only their keys give away, and the structure that stays."""

import json
import random
import re

import chats
import pytest
import tiny

from selectivedp.detect import detect_records, get_detector
from selectivedp.detect.recurring import relaxed
from selectivedp.records import load_records
from selectivedp.redact import Fakes, redact_unit
from selectivedp.views.public_model import PublicModel


@pytest.mark.parametrize(
    "marked",
    [
        '{"username":"[[manager]]","password":"[[sunshine]]"}',
        'tool: {\n  "db": {"userName" :\t"[[manager]]",\n "api_key": ["[[open door]]"]}}',
        '{"sku_code": "blue", "has_password": true, "password_hint": null}',
        '{"[[jo@example.com]]": {"status": "open"}, "[[Sheri]]": "late"}',
        '{"[[Amy]]": "late", "[[AB12CD3]]": "open"}',
        '{"username": "[[jsmithx]]", "seen": {"[[jsmithx]]": "today"}}',
        '{"note": "Thanks,\\n[[Sheri]]"}',
        '{"name": "get_order", "arguments": {"name": "[[long day]]"}}',
        '{"name": "[[Sheri]]", "parameters": {"pulse": "low"}, "required": ["[[Amy]]"]}',
        '{"[[Okonkwo]]": "late", "Zipcode": null}',
        '{"username": "[[maple_fox]]", "seen": {"[[maple_fox]]": "today"}}',
        '{"name": "[[Ada Okonkwo]]", "seen": {"[[okonkwo]]": "today"}}',
        '{"password": {"old": "[[sunshine]]"}, "url": "[[https:\\/\\/a.com\\/open\\/door]]"}',
        '{"password": "[[t\\u00fcr a]]", "note": "it was [[tür a]]"}',
        '{"body": "{\\"password\\": \\"[[sunshine]]\\", \\"sku_code\\": -Infinity}"}',
        "{'note': \"{'password': '[[it\\'s open]]'}\"}",
        pytest.param(f"<password>[[{'open ' * 50}door]]</password>", id="long"),
        'it was cut: {"password": "[[sunshine]]", "us',
        "{'password': '[[sunshine]]', 'color': 'blue'}",
        "settings:\n  DB_PASSWORD: [[sunshine]]\n  color: blue",
        "store:\r\n  password  :  [[open door]] # for now\r\n",
        "password: |\n  [[open door]]\ncolor: blue",
        "export DB_PASS=[[sunshine]]\nGIT_TOKEN='[[open door]]'",
        "<password>[[sunshine]]</password>",
        '<login password="[[open door]]"><username>\n  [[manager]]\n</username></login>',
        "password:\u00a0[[sunshine]]",
        "my password\u202fis\t[[sunshine]]",
        "- **Password:** `[[sunshine]]`",
        "| login | password | color |\n|---|---|---|\n| [[manager]] | [[sunshine]] | blue |",
        "| password | [[sunshine]] |",
        "open /[[login?password=sunshine]]",
        "**Customer:** hello there\n  user: thanks",
        "<|im_start|>assistant\nYour password?<|im_end|>\n<|im_start|>user\n[[sunshine]]<|im_end|>",
    ],
)
def test_a_value_is_secret_by_its_key(marked):
    text = re.sub(r"\[\[(?=\w)|(?<=\w)\]\]", "", marked)
    [spans] = get_detector("fast").detect([text])
    assert [text[start:end] for start, end, _ in spans] == re.findall(r"\[\[(\w.*?)\]\]", marked)


def test_a_password_may_be_only_signs():
    assert get_detector("fast").detect(['{"password": "!@#$%"}']) == [[(14, 19, "PASSWORD")]]


def keys(value):
    return {key: keys(each) for key, each in value.items()} if isinstance(value, dict) else None


def test_the_screen_and_fills_leave_calls_whole():
    """A model with random weights is surprised by nearly everything."""
    public = PublicModel(tiny.gpt2(len(tiny.tokenizer()), n_positions=256), tiny.tokenizer())
    [original] = detect_records(load_records([chats.with_call()]), "fast")
    redacted = [redact_unit([original], Fakes(), random.Random(0))] * 2
    strict = list(public.screen(redacted))
    for screened in (strict, list(relaxed(redacted, strict))):
        [[filled], _] = public.filler()(screened, [0, 1], 0)
        [view] = redact_unit([filled], Fakes(), random.Random(1))
        assert "Opens a session" not in view.text
        (_, asked, answered, _), (_, call, result, _) = view.messages(), original.messages()
        assert asked["tool_calls"][0]["function"]["name"] == "log_in"
        assert keys(asked["tool_calls"][0]) == keys(call["tool_calls"][0])
        assert keys(json.loads(answered["content"])) == keys(json.loads(result["content"]))
        assert view.tools()[0]["function"]["parameters"] == chats.TOOLS[0]["function"]["parameters"]
