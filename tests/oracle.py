"""The slow, obvious way to clip: one example at a time through ordinary autograd."""

import torch
from torch.nn import functional as F


def example_loss(model, example):
    inputs = {name: torch.tensor([value]) for name, value in example.items()}
    labels = inputs.pop("labels")
    if not hasattr(model, "config"):
        logits = model(inputs["input_ids"])[0]
    elif model.config.is_encoder_decoder and labels.dim() == 2:
        return F.cross_entropy(model(**inputs, labels=labels).logits[0], labels[0], reduction="sum")
    else:
        logits = model(**inputs).logits
    if labels.dim() == 1:
        return F.cross_entropy(logits, labels)
    return F.cross_entropy(logits[0, :-1], labels[0, 1:], reduction="sum")


def unit_gradient(model, unit):
    parameters = {name: p for name, p in model.named_parameters() if p.requires_grad}
    total = {name: torch.zeros_like(p) for name, p in parameters.items()}
    for example in unit:
        loss = example_loss(model, example)
        grads = torch.autograd.grad(loss, list(parameters.values()), materialize_grads=True)
        for name, grad in zip(parameters, grads, strict=True):
            total[name] += grad
    return total


def norm(gradient):
    return float(sum(grad.double().square().sum() for grad in gradient.values()).sqrt())


def clipped_sum(model, units, max_norm):
    total = unit_gradient(model, [])
    for unit in units:
        gradient = unit_gradient(model, unit)
        factor = min(1.0, max_norm / max(norm(gradient), 1e-300))
        for name, grad in gradient.items():
            total[name] += factor * grad
    return total


def assert_close(actual, expected, tolerance):
    assert actual.keys() == expected.keys()
    error = norm({name: actual[name] - expected[name] for name in expected})
    assert error <= tolerance * norm(expected)


def example(ids):
    ids = list(ids)
    return {"input_ids": ids, "labels": ids}


def random_units(shapes, vocab_size=50, seed=0):
    """Units whose examples have the given lengths."""
    generator = torch.Generator().manual_seed(seed)
    return [
        [example(torch.randint(vocab_size, (n,), generator=generator).tolist()) for n in shape]
        for shape in shapes
    ]
