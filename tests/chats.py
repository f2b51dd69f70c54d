"""A chat with tool calls, and chat templates of the usual kinds."""

import copy
import json
from importlib.util import find_spec
from pathlib import Path

import tiny

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "log_in",
            "description": "Opens a session.",
            "parameters": {
                "type": "object",
                "properties": {"username": {"type": "string"}, "zip_code": {"type": "integer"}},
                "required": ["username", "zip_code"],
            },
        },
    }
]
SPECIAL = ["<|im_start|>", "<|im_end|>", "<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>"]
SPECIAL += ["<｜end▁of▁sentence｜>", "<start_of_turn>", "<end_of_turn>"]


def call(call_id="call_1", **arguments):
    function = {"name": "log_in", "arguments": json.dumps(arguments)}
    return {"id": call_id, "type": "function", "function": function}


def with_call(username="manager", password="sunshine", zip_code=14224, name="José"):
    arguments = {"username": username, "password": password, "zip_code": zip_code}
    result = {"ok": True, "customer": {"first_name": name}, "note": 'Said "hi"\nagain'}
    messages = [
        {"role": "user", "content": "Let me in"},
        {
            "role": "assistant",
            "content": None,
            "reasoning_content": "I should try",
            "tool_calls": [call(**arguments)],
        },
        {"role": "tool", "tool_call_id": "call_1", "name": "log_in", "content": json.dumps(result)},
        {"role": "assistant", "content": "You are in"},
    ]
    return {"tools": TOOLS, "messages": messages}


def tokenizer(family):
    """A tiny one with the template of a real model, as TRL ships it."""
    folder = Path(find_spec("trl").origin).with_name("chat_templates")
    tokenizer = copy.deepcopy(tiny.tokenizer())
    tokenizer.add_tokens(SPECIAL, special_tokens=True)
    tokenizer.add_tokens(["<｜User｜>", "<｜Assistant｜>", "<tool_call>", "</tool_call>"])
    tokenizer.chat_template = (folder / f"{family}.jinja").read_text(encoding="utf-8")
    return tokenizer
