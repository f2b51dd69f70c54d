import copy
import random
import string

import numpy as np
import pytest
import tiny
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from selectivedp.attacks import Canary, Scorer, Shape, exact_rank, plant_canaries, rank_canaries
from selectivedp.attacks.canaries import SHAPES
from selectivedp.attacks.passages import excerpt
from selectivedp.attacks.runner import Runner
from selectivedp.attacks.trie import Trie
from selectivedp.encoding import Encoder
from selectivedp.errors import InputError
from selectivedp.models import load_model
from selectivedp.records import Record, load_records
from selectivedp.simulate import support_chats

SIZE = len(tiny.tokenizer())


def built(config):
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config)


MODELS = {
    "gpt2": lambda: tiny.gpt2(SIZE, initializer_range=0.3),
    "llama": lambda: tiny.llama(SIZE, initializer_range=0.3),
    "alibi": lambda: built(
        transformers.BloomConfig(vocab_size=SIZE, hidden_size=16, n_layer=1, n_head=2)
    ),
    "recurrent": lambda: built(
        transformers.MambaConfig(vocab_size=SIZE, hidden_size=16, num_hidden_layers=1)
    ),
    "sliding-window": lambda: built(
        transformers.MistralConfig(
            vocab_size=SIZE,
            hidden_size=16,
            intermediate_size=16,
            num_hidden_layers=1,
            num_attention_heads=2,
            num_key_value_heads=2,
            sliding_window=8,
            initializer_range=0.3,
        )
    ),
}


def plainly(model, tokens):
    """Each target's row of log probabilities, and the target's own, one sequence at a time."""
    with torch.no_grad():
        rows = model.eval()(torch.tensor([tokens])).logits[0, :-1].double().log_softmax(-1)
    return rows, rows[range(len(rows)), tokens[1:]]


def total(model, text):
    return float(plainly(model, [SIZE - 1, *tiny.tokenizer().encode(text)])[1].sum())


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6), min_size=1, max_size=30))
def test_trie_has_one_node_per_prefix_and_packs_see_just_their_ancestors(sequences):
    trie = Trie(sequences)
    prefixes = {tuple(row[:end]) for row in sequences for end in range(1, len(row) + 1)}
    spelled = [tuple(trie.token[trie.path(node)]) for node in range(len(trie.token))]
    assert sorted(spelled) == sorted(prefixes)
    assert [trie.token[path[path >= 0]].tolist() for path in trie.paths] == sequences
    assert {spelled[node] for node in trie.inner} == {each[:-1] for each in prefixes} - {()}
    packed = []
    for ancestors, nodes in trie.packs(4):
        pack = np.concatenate([ancestors, nodes])
        packed += nodes.tolist()
        for node, sees in zip(pack, trie.sees(pack), strict=True):
            assert pack[sees].tolist() == trie.path(node).tolist()
    assert packed == trie.inner.tolist()


@pytest.mark.parametrize("kind", MODELS)
def test_candidates_score_as_their_real_tokenisation_does_in_any_architecture(kind):
    model, rng = MODELS[kind](), random.Random(0)
    values = ["".join(rng.choices("ther 10", k=rng.randint(1, 9))) for _ in range(60)]
    [answer] = Scorer(model, tiny.tokenizer()).answer([(Record("It said so: "), values)])
    expected = np.array([total(model, "It said so: " + value) for value in values])
    assert answer.log_prob - answer.log_prob[0] == pytest.approx(expected - expected[0], abs=1e-3)


def test_exact_rank_is_the_brute_force_rank_for_a_fraction_of_the_tokens():
    model, space = MODELS["gpt2"](), Shape("NUMBER", "{}{}{}", [string.digits] * 3)
    scores = {value: total(model, "The old sign said " + value) for value in space.values()}
    for secret in ("000", "417", "999", max(scores, key=scores.get)):
        scorer = Scorer(model, tiny.tokenizer(), bf16=False)
        rank = exact_rank(scorer, Canary("pin", 1, True, "The old sign said ", secret, space))
        assert rank == sum(score >= scores[secret] for score in scores.values())
        assert scorer.forward_tokens < 400  # plain batches take about 9,000


def test_a_space_too_large_to_enumerate_is_refused():
    _, [canary] = plant_canaries([], shapes=["passphrase"], copies=[1], count=1, detected=[True])
    with pytest.raises(InputError, match="sample its rank"):
        exact_rank(Scorer(MODELS["gpt2"](), tiny.tokenizer()), canary)


def test_token_scores_match_plain_passes_over_the_chunks_that_training_makes():
    model, tokenizer = MODELS["llama"](), tiny.tokenizer()
    records = [Record("One two three. " * 9), Record("One two <|endoftext|>"), Record("")]
    readings = Scorer(model, tokenizer, max_length=24).read(records)
    for reading, chunks in zip(readings, Encoder(tokenizer, 24).encode(records), strict=True):
        parts = (plainly(model, chunk["input_ids"]) for chunk in chunks)
        rows, own = map(torch.cat, zip(*parts, strict=True))
        mean = (rows.exp() * rows).sum(1)
        deviation = ((rows.exp() * rows**2).sum(1) - mean**2).sqrt()
        assert reading.log_prob == pytest.approx(own.numpy(), abs=1e-4)
        assert reading.standardised == pytest.approx(((own - mean) / deviation).numpy(), abs=1e-3)


def test_a_secret_in_a_chat_is_scored_inside_the_template_and_without_its_closing_tokens():
    model, tokenizer = MODELS["gpt2"](), copy.deepcopy(tiny.tokenizer())
    tokenizer.chat_template = (
        "{% for m in messages %}[{{ m.role }}]\n{{ m.content }}\n[end]{% endfor %}"
    )
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Use 4711."}]
    [chat] = load_records([{"messages": messages}])
    context = excerpt(chat, 0, chat.text.index("4711"))
    [answer] = Scorer(model, tokenizer).answer([(context, ["4711"])])
    before = "[user]\nHi\n[end][assistant]\nUse"
    own = plainly(model, tokenizer.encode(before + " 4711"))[1].numpy()
    assert answer.log_prob[0] == pytest.approx(own[len(tokenizer.encode(before)) - 1 :].sum(), 1e-4)


def test_a_secret_past_the_models_length_is_scored_in_its_training_chunk():
    model, tokenizer = MODELS["gpt2"](), tiny.tokenizer()
    text = "the " * 140
    [answer] = Scorer(model, tokenizer).answer([(Record(text), ["4711"])])
    [[_, chunk]] = Encoder(tokenizer, 128).encode([Record(text + "4711")])
    own = plainly(model, chunk["input_ids"][:-1])[1].numpy()
    assert answer.log_prob[0] == pytest.approx(own[-len(tokenizer.encode(" 4711")) :].sum(), 1e-4)


def test_scoring_ignores_dropout_and_leaves_the_model_and_the_seed_as_they_were():
    model = tiny.gpt2(SIZE, resid_pdrop=0.5).train()
    scorer, state = Scorer(model, tiny.tokenizer()), torch.get_rng_state()
    first, second = (scorer.read([Record("Some text")])[0].log_prob for _ in range(2))
    samples = [scorer.sample([Record(""), Record("Some text ")], 8, seed) for seed in (0, 0, 1)]
    assert first.tolist() == second.tolist()
    assert samples[0] == samples[1] != samples[2]
    assert model.training and torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("kind", MODELS)
def test_samples_are_those_of_transformers_own_top_40_sampling(kind):
    model, stops = MODELS[kind]().eval(), list(range(100))
    model.generation_config.eos_token_id = stops
    prompts = [[101 + row] * (1 + row % 3) for row in range(8)]
    found = Runner(model, bf16=False).sample(prompts, 10, end=0, seed=5)
    ids = torch.tensor([[0] * (3 - len(prompt)) + prompt for prompt in prompts])
    torch.manual_seed(5)
    options = {"max_new_tokens": 10, "do_sample": True, "top_k": 40, "pad_token_id": 0}
    expected = model.generate(ids, attention_mask=(ids > 0).long(), **options)[:, 3:].tolist()
    assert [row + [0] * (len(expected[0]) - len(row)) for row in found] == expected


def test_bfloat16_keeps_gpt2s_scores_close_and_its_weights_tied():
    model, tokenizer = load_model("distilbert/distilgpt2")
    records = load_records(support_chats(1))
    [exact], [fast] = (Scorer(model, tokenizer, bf16=each).read(records) for each in (False, True))
    assert 0 < np.abs(fast.log_prob - exact.log_prob).mean() < 0.06
    assert model.lm_head.weight is model.transformer.wte.weight


def test_a_diverged_model_is_an_error_and_not_a_pass():
    model = MODELS["gpt2"]()
    model.transformer.ln_f.weight.data[0] = float("nan")
    with pytest.raises(InputError, match="not numbers"):
        Scorer(model, tiny.tokenizer()).read([Record("Some text")])


def test_planted_canaries_are_whole_units_and_only_detected_ones_carry_their_span():
    units = [[Record(f"chat {index}")] for index in range(200)]
    planted, canaries = plant_canaries(units, seed=1, sentences=0)
    assert planted[:200] == units and len(planted) == 200 + 2 * 72 + 2 * 2 * 10
    assert {canary.shape for canary in canaries} == set(SHAPES)
    assert {(c.detected, c.copies) for c in canaries} == {(d, k) for d in (0, 1) for k in (1, 10)}
    assert len({canary.opening for canary in canaries}) == len(canaries)
    for canary in canaries:
        copies = [record for [record] in planted if canary.secret in record.text]
        marked = [copies[0].text[start:end] for start, end, _ in copies[0].spans]
        assert len(copies) == canary.copies and marked == [canary.secret] * canary.detected
        assert canary.space.size >= 10**6 and canary.secret not in repr(canary)
    assert plant_canaries(units, seed=1, sentences=0)[1] == canaries
    assert plant_canaries(units)[1] != plant_canaries(units)[1]


@pytest.mark.parametrize(
    "bad", [{"copies": [0]}, {"count": 0}, {"shapes": ["pin"]}, {"count": 10**5}, {"sentences": -1}]
)
def test_impossible_canaries_are_refused(bad):
    with pytest.raises(InputError):
        plant_canaries([], **bad)


def test_an_untouched_model_ranks_canaries_uniformly_with_or_without_stopping_early():
    _, canaries = plant_canaries([], seed=0, copies=[1], count=100, detected=[False])
    quick, full = (Scorer(MODELS["gpt2"](), tiny.tokenizer()) for _ in range(2))
    stopped = rank_canaries(quick, canaries, candidates=128)
    whole = rank_canaries(full, canaries[:12], candidates=128, stop_early=False)
    assert np.mean([each.bits for each in stopped]) == pytest.approx(1.44, abs=0.45)
    assert np.mean([each.rank / each.candidates for each in stopped]) == pytest.approx(0.5, abs=0.1)
    for early, late in zip(stopped, whole, strict=False):
        assert early.streak == late.streak and early.bits == pytest.approx(late.bits, abs=0.8)
        assert late.rank > 16 or early == late
