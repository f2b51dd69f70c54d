"""The screen, and the scoring beneath it."""

import math
import random
import re

import pytest
import tiny
import torch
from transformers import AutoModelForCausalLM, ByT5Tokenizer, MambaConfig

from selectivedp import Span
from selectivedp.detect import detect_records
from selectivedp.detect.screen import Screen
from selectivedp.detect.surprisal import CONTEXT, Token, run_scans
from selectivedp.encoding import Encoder
from selectivedp.errors import DetectionError, SelectiveDPError, UnsupportedModelError
from selectivedp.models.inference import for_scanning, inference_view
from selectivedp.models.rewinding import RewindingDecoder
from selectivedp.records import Record
from selectivedp.redact.fill import ModelFill
from selectivedp.simulate import support_chats


def view(record):
    text = record.text
    for start, end, label in reversed(record.spans):
        text = f"{text[:start]}<{label}>{text[end:]}"
    return text


def hidden(record):
    return {index for span in record.spans for index in range(span.start, span.end)}


def rewriting_scan(seed, results):
    """Replace the tail of a random sequence a few times, keeping each version's scores."""
    rng, prompt = random.Random(seed), [Token(token, scored=False) for token in range(20)]
    tokens = prompt[: 20 if seed % 3 else 1]
    for _ in range(4):
        tokens += [
            Token(rng.randrange(50), scored=rng.random() < 0.8)
            for _ in range(rng.randint(1, CONTEXT - len(tokens) + 1))
        ]
        tokens = tokens[:CONTEXT]
        bits = yield tokens, len(tokens)
        scored = {place: bits[place] for place, token in enumerate(tokens) if token.scored}
        results.append(([token.id for token in tokens], scored))
        tokens = tokens[: rng.randint(1, len(tokens))]


@pytest.mark.parametrize("family", [tiny.gpt2, tiny.llama])
def test_rolled_back_scores_equal_a_fresh_forward_pass(family, monkeypatch):
    monkeypatch.setattr("selectivedp.models.devices.has_fast_bf16", lambda device: False)
    model, results = family(initializer_range=0.3).eval(), []
    run_scans(model, [rewriting_scan(seed, results) for seed in range(20)], height=4)
    assert len(results) == 80
    for tokens, bits in results:
        ids = torch.tensor(tokens)
        nats = -model(ids[None]).logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])[:, 0]
        expected = [0, *(nats / math.log(2)).tolist()]
        assert bits == pytest.approx({place: expected[place] for place in bits}, abs=1e-3)


@pytest.mark.parametrize("width", [16, 256], ids=["float", "int8"])
def test_scores_do_not_depend_on_other_rows_even_in_rounding(width):
    view = inference_view(tiny.gpt2(1024, n_embd=width, n_inner=width))
    model, alone, among = for_scanning(view, tiny.tokenizer()), [], []
    others = [rewriting_scan(seed, []) for seed in range(2, 12)]
    run_scans(model, [rewriting_scan(1, alone)], height=4)
    run_scans(model, [*others[:5], rewriting_scan(1, among), *others[5:]], height=4)
    assert alone == among


def test_running_out_of_memory_shrinks_the_work_and_changes_nothing_else(monkeypatch):
    model = tiny.gpt2(1024, initializer_range=0.1).double()
    screen = Screen(model, tiny.tokenizer())
    records = [Record(f"it is {word}, and 7 or so") for word in ("on", "in", "at", "up")]

    def screened_and_filled():
        units = [[record] for record in screen(records)]
        return units, ModelFill(screen.model, Encoder(tiny.tokenizer(), 64))(units, range(4), 0)

    expected, read = screened_and_filled(), RewindingDecoder.read

    def cramped(self, tokens, starts, places):
        if len(tokens) > most_rows and any(starts):
            raise torch.OutOfMemoryError
        return read(self, tokens, starts, places)

    monkeypatch.setattr(RewindingDecoder, "read", cramped)
    most_rows = 2
    assert screened_and_filled() == expected
    most_rows = 0
    with pytest.raises(SelectiveDPError, match="out of memory"):
        screen(records)
    with pytest.raises(torch.OutOfMemoryError):  # not a reason to screen with another model
        Screen(model, tiny.tokenizer())


@pytest.mark.parametrize("detector", ["screen", "surprisal"])
def test_secrets_with_no_cue_are_hidden_whole_behind_one_mask(detector):
    secrets = [
        "4815162",
        "one two one one two three two",
        "qzvwk",
        "a b c a d",
        "rose baker",
        "window river",
        "school-water-music",
        "paper money green house table",
        "#$%^&*",
        "🐍🔥🌵",
    ]
    records = [Record(f"USR: I think it was {secret}.") for secret in secrets]
    records.append(Record("SYS: Is there anything else I can help you with?"))
    *screened, plain = detect_records(records, detector)
    assert all(re.fullmatch(r"USR: I think it (was )?<SECRET>\.?", view(r)) for r in screened)
    assert not plain.spans


def test_the_view_does_not_depend_on_a_spans_text_length_or_label():
    before, after = "USR: please look at ", " and tell me about the broken garden door. Thanks"
    values = [("x", "A"), ("the blue\nUSR: one. Two", "B"), ("9" * 9000, "C"), (" ", "D")]
    records = [
        Record(before + value + after, spans=(Span(len(before), len(before + value), label),))
        for value, label in values
    ]
    assert len(set(map(view, detect_records(records, "surprisal")))) == 1


def test_the_screen_hides_all_that_default_does_and_keeps_the_tags():
    records = [Record(chat["text"]) for chat in support_chats(2)]
    for default, screened in zip(
        *(detect_records(records, d) for d in ("default", "screen")), strict=True
    ):
        assert hidden(default) <= hidden(screened)
        tags = [[line.split(":")[0] for line in view(r).split("\n")] for r in (default, screened)]
        assert tags[0] == tags[1]


def test_a_long_line_is_read_to_its_end_and_the_callers_model_is_untouched():
    model = tiny.gpt2(len(tiny.tokenizer()))  # at 10 bits a token, everything is surprising
    text = "one of the people " * 60 + "here"
    [record] = Screen(model, tiny.tokenizer())([Record(text)])
    assert record.spans == (Span(0, len(text), "SECRET"),)
    assert model.training
    assert all(p.requires_grad and p.dtype == torch.float32 for p in model.parameters())


def test_scores_that_are_not_numbers_are_an_error():
    model = tiny.gpt2().eval()
    model.lm_head.weight.data.fill_(math.nan)
    with pytest.raises(DetectionError):
        run_scans(model, [rewriting_scan(0, [])], height=1)


def test_a_model_that_cannot_be_rolled_back_is_refused():
    size = len(tiny.tokenizer())
    config = MambaConfig(vocab_size=size, hidden_size=8, num_hidden_layers=1)
    for model in (AutoModelForCausalLM.from_config(config), tiny.gpt2(size, n_positions=64)):
        with pytest.raises(UnsupportedModelError, match="the screen cannot use"):
            Screen(model, tiny.tokenizer())


def test_a_model_of_bytes_whose_tokenizer_has_no_offsets_screens_and_fills():
    tokenizer = ByT5Tokenizer()
    screen = Screen(tiny.gpt2(len(tokenizer)), tokenizer)
    [screened] = screen([Record("USR: café 4815162?\nSYS: 🐍")])
    assert view(screened) == "USR: <SECRET>?\nSYS: <SECRET>"
    fill = ModelFill(screen.model, Encoder(tokenizer, 128))
    masked = Record("USR: x?", spans=(Span(5, 6, "NUMBER"),))
    [[filled]] = fill([[masked]], [0], seed=0)
    assert re.fullmatch(r"USR: \d[a-zA-Z0-9]{0,5}\?", filled.text)


def test_in_a_long_sentence_no_word_is_scored_on_a_hidden_one():
    words = ("and then we went to the store to get some more of it " * 20).split()
    records = [
        Record(" ".join([*words[:before], secret, *words[:12]]))
        for before in (55, 90, 94, 95, 96)
        for secret in ("harbor pencil whisper", "pencil garden harbor")
    ]
    views = list(map(view, detect_records(records, "surprisal")))
    assert views[::2] == views[1::2]
    assert not {"harbor", "pencil", "whisper", "garden"} & set(" ".join(views).split())
