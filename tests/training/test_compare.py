import json

import pytest
import tiny
import torch

from selectivedp import InputError, compare
from selectivedp.simulate import support_chats


def test_each_recipe_trains_a_copy_and_the_table_counts_the_budget(tmp_path):
    model = tiny.gpt2(len(tiny.tokenizer()))
    before = torch.nn.utils.parameters_to_vector(model.parameters())
    options = {"detector": "supplied", "max_steps": 4, "learning_rate": 0.01, "progress": False}
    comparison = compare(
        model,
        support_chats(30),
        tokenizer=tiny.tokenizer(),
        recipes=["none", "jft-masks", "dpsgd"],
        canaries=1,
        output_dir=tmp_path,
        **options,
    )
    untouched, none, masks, dpsgd = comparison.runs
    assert torch.equal(before, torch.nn.utils.parameters_to_vector(model.parameters()))
    assert none.perplexity < dpsgd.perplexity < untouched.perplexity
    assert [comparison.gain_kept(run) for run in (untouched, none)] == [0, 1]
    assert masks.privacy.units == 27 + 11
    swap = dpsgd.privacy.epsilon.detected_swap
    assert 1.2 * swap < comparison.total_epsilon() < 2 * swap
    assert "Each private run spends budget" in (tmp_path / "compare.md").read_text()
    assert len(json.loads((tmp_path / "compare.json").read_text())["runs"]) == 4
    assert (tmp_path / "compare.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipes": ["best"]}, "choose recipes from"),
        ({"method": "crt"}, "does not apply"),
        ({"recipes": {"jft": {"detector": "digits"}}}, "detector is the same for all"),
        ({"recipes": {"jft": {"screened_dataset": ["a"]}}}, "does not apply"),
        ({"recipes": ["none", "dpsgd"], "epsilon": 1e9}, "too large"),
    ],
)
def test_impossible_comparisons_are_refused_before_a_model_loads(options, message):
    with pytest.raises(InputError, match=message):
        compare("./no-model", support_chats(30), **options)


def test_canaries_are_units_of_their_own_beside_a_unit_column():
    rows = [chat | {"user": n // 2} for n, chat in enumerate(support_chats(20))]
    options = {"detector": "supplied", "max_steps": 1, "progress": False, "unit_column": "user"}
    model, tokenizer = tiny.gpt2(len(tiny.tokenizer())), tiny.tokenizer()
    _, run = compare(model, rows, None, tokenizer, recipes=["dpsgd"], canaries=1, **options).runs
    assert run.privacy.units == 9 + 11
