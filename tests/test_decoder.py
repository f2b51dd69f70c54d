"""However the decoder reads its rows, it gives what one plain pass over each gives."""

import pytest
import tiny
import torch

from selectivedp.models import Choice, Decoder, RecurrentLM, generate
from selectivedp.models.rewinding import RewindingDecoder

IDS = torch.arange(3, 27).view(2, 12)
SPREAD = {"initializer_range": 0.3}
CACHED = {
    "gpt2": lambda: tiny.gpt2(**SPREAD),
    "llama": lambda: tiny.llama(**SPREAD),
    "alibi": lambda: tiny.stock("bloom", **SPREAD),
    "sliding-window": lambda: tiny.stock("mistral", sliding_window=4, **SPREAD),
    "convolution": lambda: tiny.stock("lfm2", layer_types=["conv", "full_attention"], **SPREAD),
    "state-space": lambda: tiny.stock("mamba", **SPREAD),
}
MODELS = CACHED | {
    "no-cache": lambda: tiny.stock("openai-gpt", **SPREAD),
    "lstm": lambda: RecurrentLM.new("lstm", 50, 16),
}


@pytest.fixture(autouse=True)
def seeded_in_full_precision(monkeypatch):
    monkeypatch.setattr("selectivedp.models.devices.has_fast_bf16", lambda device: False)
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def last_logits(model, tokens):
    return model(input_ids=torch.tensor([tokens])).logits[0, -1]


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("prompts", [[[3, 4, 5], [6, 7, 8]], [[3], [4, 5, 6, 7, 8], [9, 10]]])
def test_prompts_are_continued_as_each_would_be_alone(kind, prompts):
    model, rows = MODELS[kind]().eval(), [list(prompt) for prompt in prompts]
    decoder = Decoder(model)
    output = decoder.read_prompts(prompts, pad=0)
    decoder.make_room(6)
    for token in range(20, 26):
        assert_close(output.logits[:, 0], torch.stack([last_logits(model, row) for row in rows]))
        if token == 24:
            rows = [rows[1], rows[0]]
            decoder.keep_rows([1, 0])
        rows = [[*row, token] for row in rows]
        output = decoder.read([[token]] * len(rows), logits=1)


@pytest.mark.parametrize("kind", CACHED)
@pytest.mark.parametrize("room", [0, 3])
def test_branches_leave_their_trunk_as_it_was(kind, room):
    model, prompt = CACHED[kind]().eval(), [3, 4, 5, 6, 7]
    trunk = Decoder(model)
    trunk.read([prompt])
    for rows in ([[8, 9], [10, 11], [12, 13]], [[14, 15]]):
        branches = trunk.branch(len(rows), room)
        for place in range(2):
            found = branches.read([[row[place]] for row in rows]).logits[:, 0]
        assert_close(found, torch.stack([last_logits(model, prompt + row) for row in rows]))
    assert_close(trunk.read([[8]]).logits[0, 0], last_logits(model, [*prompt, 8]))


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_logits_are_computed_only_where_they_are_wanted(kind):
    model, shapes = MODELS[kind]().eval(), []
    expected = model(IDS).logits
    model.lm_head.register_forward_hook(lambda _, inputs, __: shapes.append(inputs[0].shape[:-1]))
    decoder = Decoder(model)
    assert_close(decoder.read(IDS[:, :4], logits=1).logits, expected[:, 3:4])
    assert_close(decoder.read(IDS[:, 4:9], logits=2).logits, expected[:, 7:9])
    assert_close(decoder.read(IDS[:, 9:]).logits, expected[:, 9:])
    assert shapes == [(2, 1), (2, 2), (2, 3)]


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
@pytest.mark.parametrize("isolated", [False, True])
def test_each_row_rolls_back_to_its_own_place(kind, isolated):
    model = MODELS[kind]().eval()
    decoder = RewindingDecoder(model, length=8, width=6, isolated=isolated)
    decoder.read(IDS[:, :6].tolist(), starts=[0, 0], places=[])
    found = decoder.read([[40], [42, 43]], starts=[1, 6], places=[(0, 0), (1, 1)])
    rows = [[3, 40], [*IDS[1, :6].tolist(), 42, 43]]
    assert_close(found, torch.stack([last_logits(model, row) for row in rows]))


@pytest.mark.parametrize("drop_ended", [False, True])
def test_greedy_rows_end_at_their_stop_or_at_the_length(drop_ended):
    model, prompts = MODELS["llama"]().eval(), [[token, 7] for token in range(12)]
    stops, batches = range(10), []

    def greedy(output, step):
        batches.append(len(output.logits))
        assert step == len(batches) - 1
        tokens = output.logits[:, -1].argmax(-1).tolist()
        return Choice(tokens, ends=[token in stops for token in tokens])

    def alone(prompt):
        written = []
        while len(written) < 5 and not set(written) & set(stops):
            written.append(int(last_logits(model, prompt + written).argmax()))
        return written

    decoder = Decoder(model)
    found = generate(decoder, decoder.read(prompts), greedy, 5, drop_ended=drop_ended)
    assert found == [alone(prompt) for prompt in prompts]
    assert len(set(map(len, found))) > 2
    going = [sum(len(row) > step for row in found) for step in range(5)]
    assert batches == (going if drop_ended else [12] * 5)
