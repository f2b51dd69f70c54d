"""The gradient against a teacher's predictions is autograd's, for every task and kind of head."""

import copy

import oracle
import pytest
import tiny
import torch
from torch.nn import functional as F

from selectivedp.engine import Engine
from selectivedp.models import RecurrentLM, embedding_weights, sharing_copy

MODELS = {
    "gpt2": lambda: tiny.stock("gpt2"),
    "capped logits": lambda: tiny.stock("gemma2", head_dim=8),
    "recurrent": lambda: RecurrentLM.new("gru", 50, hidden_size=8),
    "classifier": lambda: tiny.stock("distilbert", "classification"),
    "t5": lambda: tiny.stock("t5", "seq2seq"),
    "bart": lambda: tiny.stock("bart", "seq2seq"),
}


def examples_for(name, seed):
    stream = torch.Generator().manual_seed(seed)
    for length in (9, 4, 14):
        ids = torch.randint(4, 50, (length,), generator=stream).tolist()
        labels = {"classifier": 1, "t5": ids[:5], "bart": ids[:5]}.get(name, [-100] * 3 + ids[3:])
        yield {"input_ids": ids, "labels": labels}


def labelled_logits(model, name, example):
    ids = torch.tensor([example["input_ids"]])
    if name in ("t5", "bart"):
        return model(input_ids=ids, labels=torch.tensor([example["labels"]])).logits[0]
    logits = model(ids).logits
    return logits if name == "classifier" else logits[0, 2:-1]


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize("freezes_embeddings", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_the_gradient_matches_autograd(name, freezes_embeddings, bf16):
    model = MODELS[name]().eval()
    frozen = embedding_weights(model) if freezes_embeddings else set()
    trained = {key: weight for key, weight in model.named_parameters() if weight not in frozen}
    teachers = [sharing_copy(model, trained.values()) for _ in range(2)]
    for teacher in teachers:
        for key in trained:
            weight = teacher.get_parameter(key).data
            weight += 0.3 * torch.randn_like(weight)
    lessons = [(teacher, list(examples_for(name, seed))) for seed, teacher in enumerate(teachers)]

    loss = sum(
        F.cross_entropy(
            labelled_logits(model, name, example),
            labelled_logits(teacher, name, example).softmax(-1).detach(),
            reduction="sum",
        )
        for teacher, examples in lessons
        for example in examples
    )
    found = torch.autograd.grad(loss / 4, list(trained.values()), materialize_grads=True)
    expected = dict(zip(trained, found, strict=True))

    engine = Engine(model, frozen=frozen, bf16=bf16)
    gradient = engine.taught_gradient({engine.teacher(t): each for t, each in lessons}, 4)
    oracle.assert_close(gradient, expected, 0.1 if bf16 else 1e-4)


def test_the_last_real_token_has_no_effect():
    model = tiny.gpt2()
    teacher = copy.deepcopy(model)
    teacher.transformer.ln_f.bias.data += 1
    engine = Engine(model)
    teaching = engine.teacher(teacher)
    first, second = (
        engine.taught_gradient({teaching: [{"input_ids": ids, "labels": ids}]}, 1)
        for ids in ([4, 5, 6], [4, 5, 9])
    )
    assert oracle.norm(first) > 0
    assert all(torch.equal(first[name], second[name]) for name in first)
