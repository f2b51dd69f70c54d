import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from selectivedp.encoding import Encoder
from selectivedp.records import Record, load_records


@given(text=st.text(max_size=60), max_length=st.integers(2, 20))
def test_every_token_is_a_target_once(text, max_length):
    tokenizer = tiny.tokenizer()
    [chunks] = Encoder(tokenizer, max_length).encode([Record(text)])
    assert all(2 <= len(chunk["input_ids"]) <= max_length for chunk in chunks)
    targets = [token for chunk in chunks for token in chunk["labels"][1:]]
    assert targets == [*tokenizer.encode(text), tokenizer.eos_token_id]


@pytest.mark.parametrize("template", [None, "<|endoftext|>{{ messages[0].content }}<|endoftext|>"])
def test_a_special_tokens_name_in_the_data_stays_text(template):
    tokenizer = tiny.tokenizer.__wrapped__()
    tokenizer.chat_template = template
    chat = load_records([{"messages": [{"role": "user", "content": "a <|endoftext|> b"}]}])
    [[example]] = Encoder(tokenizer).encode(chat)
    assert example["input_ids"].count(tokenizer.eos_token_id) == 2
    assert "a <|endoftext|> b" in tokenizer.decode(example["input_ids"])
