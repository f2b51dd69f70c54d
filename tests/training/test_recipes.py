"""Plans, and methods and losses from outside the package. test_processes.py runs one on two."""

import copy
import signal

import oracle
import pytest
import tiny
import torch
from scipy import stats
from training.own_method import SMOOTHED, smoothed

from selectivedp import InputError, PrivacyReport
from selectivedp.accounting import epsilon
from selectivedp.engine import Privacy, autograd_gradient
from selectivedp.models import model_ledger
from selectivedp.options import Options
from selectivedp.processes import Processes
from selectivedp.recipes import BatchLoss, Phase, Recipe, Schedule, UnitLoss, for_epsilon, losses
from selectivedp.simulate import support_chats
from selectivedp.trainers import save
from selectivedp.training import audit, claimed, fit, fit_phase, load_job, make_plan
from selectivedp.views import Given, Original

OWN = {"method": SMOOTHED, "replacement": "fakes", "max_steps": 4, "learning_rate": 0.01}


def recipe(*phases):
    return Options.of({"method": Recipe("mine", lambda options, model: phases)})


def test_a_method_from_outside_trains_resumes_and_is_reported(make_trainer, tmp_path, monkeypatch):
    noises = []

    def spy(terms, weights, divisor, privacy, processes):
        noises.append(privacy and privacy.noise_multiplier)
        if len(noises) == 6:
            signal.raise_signal(signal.SIGINT)
        return autograd_gradient(terms, weights, divisor, privacy, processes)

    monkeypatch.setattr(losses, "autograd_gradient", spy)
    options = OWN | {"output_dir": tmp_path, "holdout": 0.2, "num_train_epochs": (None, 9)}
    with pytest.raises(KeyboardInterrupt):
        make_trainer(support_chats(30), **options).train()
    result = make_trainer(support_chats(30), **options).train(resume_from_checkpoint=True)

    report = PrivacyReport.load(tmp_path)
    first, second = report.phases
    assert (first.name, first.sees, first.steps, first.sample_rate) == (
        "warm-up",
        "redacted",
        4,
        0.25,
    )
    assert (second.name, second.sees, second.steps) == ("smoothed", "original", 4)
    assert noises == [None] * 4 + [second.noise_multiplier] * 4
    assert (report.method, report.lost_steps, report.epsilon.missed) == ("smoothed-jft", 0, None)
    assert 2.97 < report.epsilon.detected == epsilon([second], report.delta) <= 3
    assert result.metrics["perplexity_after"] < result.metrics["perplexity_before"]
    assert "smoothed-jft" in (tmp_path / "report.html").read_text()


def test_any_loss_is_clipped_by_unit_and_noised():
    model, units = tiny.gpt2().double(), oracle.random_units([[9], [3, 14, 2], [6]])
    weights = dict(model.named_parameters())

    def gradient(loss, noise, scales=(1, 1, 1)):
        terms = (scale * loss(unit) for scale, unit in zip(scales, units, strict=True))
        return autograd_gradient(terms, weights, 2.0, Privacy(0.5, noise), Processes())

    def plain(unit):
        tensors = [
            [torch.tensor([each[name]]) for name in ("input_ids", "labels")] for each in unit
        ]
        logits = [(model(ids).logits[0, :-1], labels[0, 1:]) for ids, labels in tensors]
        return sum(torch.nn.functional.cross_entropy(*pair, reduction="sum") for pair in logits)

    for scales, kept in (((1, 1, 1), units), ((1, torch.nan, 1), units[::2])):
        expected = {name: grad / 2 for name, grad in oracle.clipped_sum(model, kept, 0.5).items()}
        oracle.assert_close(gradient(plain, 0.0, scales), expected, 1e-9)
    clean, noised = (gradient(lambda unit: smoothed(model, unit), sigma) for sigma in (0.0, 3.0))
    noise = torch.cat([(noised[name] - clean[name]).flatten() for name in weights]) * 2 / 1.5
    assert 1e-7 < stats.chi2.cdf(noise.square().sum(), len(noise)) < 1 - 1e-7


def test_several_noised_phases_share_the_one_epsilon():
    phases = [Phase(f"part {n}", Original(), for_epsilon) for n in range(3)]
    plan = make_plan(recipe(*phases), units=2000)
    assert 2.97 < plan.epsilon.detected <= 3


def test_a_recipe_cannot_claim_more_than_its_phases_give():
    assert make_plan(recipe(Phase("dpsgd", Original(), None)), 100).epsilon.detected is None
    with pytest.raises(InputError, match="must be a sum over units"):
        make_plan(recipe(Phase("a", Original(), for_epsilon, BatchLoss(print))), 100)
    with pytest.raises(InputError, match="first_phase does not apply to the method smoothed-jft"):
        make_plan(Options.of({"method": SMOOTHED, "first_phase": "plain"}), 100)


def test_a_job_is_checked_without_changing_the_model_and_runs_step_by_step(tmp_path):
    model = tiny.llama(1024)
    before = copy.deepcopy(model.state_dict())
    settings = {"method": "dpsgd", "lora_rank": 2, "audit": True, "detector": "supplied"}
    options = Options.of(settings | {"max_steps": 2, "progress": False})
    job = load_job(model, support_chats(12), None, tiny.tokenizer(), options)
    assert job.model is model
    torch.testing.assert_close(model.state_dict(), before)

    fitted = fit(job)
    assert list(fitted.guarantee.phases) == job.plan(fitted.guarantee.canary_units).mechanisms
    save(tmp_path, fitted.model, fitted.tokenizer, fitted.guarantee, audit(job, fitted))
    assert PrivacyReport.load(tmp_path) == PrivacyReport.of(fitted.guarantee)
    assert (tmp_path / "audit.json").exists()


def test_one_phase_on_given_items_resumes_with_weights_of_its_own(tmp_path):
    def run(folder=None, stop_at=None):
        model, weight = tiny.gpt2(), torch.zeros(3, requires_grad=True)

        def loss(_, item):
            if item == stop_at:
                signal.raise_signal(signal.SIGINT)
            return (weight - item).square().sum()

        schedule = Schedule(batch_size=2, num_train_epochs=1, learning_rate=0.1)
        phase = Phase("mean", Given(range(12), "screened"), None, UnitLoss(loss), schedule)
        with claimed(folder, {}, resume=folder is not None) as claim:
            fit_phase(model, phase, weights={"mean": weight}, claim=claim)
        return weight.tolist(), model_ledger(model).entries

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, stop_at=4)
    assert run(tmp_path) == run()
