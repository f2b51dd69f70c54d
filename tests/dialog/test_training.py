"""A bot's parts share one unit, one budget and one ledger."""

import shutil

import dp_accounting as dp
import numpy as np
import pytest
import torch
import toy
from transformers import AutoModelForCausalLM

from selectivedp import InputError, PrivacyReport
from selectivedp.accounting import Mechanism
from selectivedp.engine import Engine, Entropy
from selectivedp.models import model_ledger
from selectivedp_dialog import Chatbot
from selectivedp_dialog.guards.secrets import SecretFilter
from selectivedp_dialog.persuasion.personaliser import Outcome, Personaliser
from selectivedp_dialog.persuasion.planner import Strategies
from selectivedp_dialog.training.ledger import account


def test_one_ledger_covers_all_parts_and_meets_epsilon(quick, tmp_path):
    quick(toy.conversations(20), epsilon=2.0, output_dir=tmp_path)
    report = PrivacyReport.load(tmp_path)
    assert [phase.name for phase in report.phases] == [
        "strategy classifier: cross-fitted",
        "strategy classifier: dpsgd",
        "personaliser: sum",
        "cross-fitted",
        "dpsgd",
    ]
    oracle = dp.pld.PLDAccountant()
    for phase in (each for each in report.phases if each.sees == "original"):
        event = dp.PoissonSampledDpEvent(
            phase.sample_rate, dp.GaussianDpEvent(phase.noise_multiplier)
        )
        oracle.compose(event, phase.steps)
    assert 1.95 < oracle.get_epsilon(report.delta) <= report.epsilon.detected <= 2
    assert model_ledger(AutoModelForCausalLM.from_pretrained(tmp_path)).entries == report.phases
    assert report.units == 20
    assert "k-fold group privacy" in (tmp_path / "report.html").read_text()


def test_a_target_for_missed_secrets_covers_all_parts(quick):
    report = quick(toy.conversations(12), missed_epsilon=9.0).privacy
    assert all(phase.noise_multiplier for phase in report.phases)
    assert 8.5 < report.epsilon.missed <= 9


def test_without_originals_no_weight_or_tag_depends_on_a_secret(quick):
    def weights(name):
        rows = toy.conversations(8, name=name)
        for row in rows[4:]:  # these get their tags from the classifier
            row["messages"] = [
                {k: v for k, v in m.items() if k != "strategy"} for m in row["messages"]
            ]
        rows = [row | {"id": f"{name} {row['id']}"} for row in rows]
        bot = quick(rows, method="redacted", first_phase="plain")
        return bot.generator.model.state_dict(), bot.part(Strategies).classifier.model.state_dict()

    torch.testing.assert_close(weights("Ann"), weights("Dr. X. Why? Zed-Quill"), atol=0, rtol=0)


def test_a_conversations_examples_are_clipped_together(quick, monkeypatch):
    sizes, real = [], Engine.gradient

    def spy(self, units, divisor, privacy):
        sizes.append({len(unit) for unit in units})
        return real(self, units, divisor, privacy)

    monkeypatch.setattr(Engine, "gradient", spy)
    quick(toy.conversations(6), method="dpsgd", max_steps=1, max_length=128)
    assert sizes[0] == {3}


def test_an_interrupted_bot_goes_on_without_training_a_part_twice(quick, tmp_path, monkeypatch):
    steps, real = [], Engine.gradient

    def failing(self, *args):
        steps.append(type(self.model).__name__[:4])
        if steps[-2:] == ["Bert", "GPT2"]:
            raise KeyboardInterrupt
        return real(self, *args)

    monkeypatch.setattr(Engine, "gradient", failing)
    options = {"method": "dpsgd", "output_dir": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        quick(toy.conversations(8), **options)
    with pytest.raises(InputError, match="--resume"):
        quick(toy.conversations(8), **options)
    with pytest.raises(InputError, match="cannot resume: epsilon was 3"):
        quick(toy.conversations(8), resume=True, epsilon=50, **options)
    for other in ({"detector": "digits"}, {"public_phrases": ["Acme"]}):
        with pytest.raises(InputError, match="cannot resume: detector was supplied"):
            quick(toy.conversations(8), resume=True, **options | other)
    drawn = next(tmp_path.rglob("personaliser.safetensors")).read_bytes()
    quick(toy.conversations(8), resume=True, **options)
    assert next(tmp_path.rglob("personaliser.safetensors")).read_bytes() == drawn
    assert steps == ["Bert", "Bert", "GPT2", "GPT2"]
    assert [phase.steps for phase in Chatbot(tmp_path).privacy.phases] == [2, 1, 2]
    assert not (tmp_path / "unfinished-bot").exists()


def test_a_part_cannot_be_saved_by_another_bot_even_with_an_equal_ledger(quick, tmp_path):
    bot, other = (quick(toy.conversations(3), method="dpsgd", lora_rank=2) for _ in "ab")
    assert bot.privacy == other.privacy
    assert all(each.requires_grad for each in other.generator.model.parameters())
    other.parts.append(bot.part(Strategies))
    with pytest.raises(InputError, match="another bot's"):
        other.save(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_public_model_that_learns_gets_the_strict_filter_and_keeps_its_detector():
    bot = Chatbot("distilbert/distilgpt2", detector=lambda text: [])
    assert bot.part(SecretFilter).harmless
    account(bot, [Mechanism("store", "screened", 1, 0, 1)], units=5)
    assert not bot.part(SecretFilter).harmless
    assert (bot.settings.detector, bot.privacy.detector) == (None, "<lambda>")


def test_canaries_are_planted_as_replies_and_a_plain_bot_leaks_them(quick):
    rows = [{"messages": [{"role": "assistant", "content": "Hi"}]}] * 4
    options = {"max_steps": None, "num_train_epochs": 25, "learning_rate": 2e-2, "batch_size": 8}
    audit = quick(rows, method="none", audit=True, **options).audit
    assert all(group.mean_bits > 7 for group in audit.canaries.groups if group.copies == 10)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"method": "crt"}, "does not suit the task chat"),
        ({"text_column": "x"}, "does not apply to a bot"),
    ],
)
def test_what_does_not_suit_a_bot_is_refused(quick, options, problem):
    with pytest.raises(InputError, match=problem):
        quick(toy.conversations(2), **options)


def outcomes(count, seed=0):
    """Strategy a raises an open person's donation and lowers a closed one's; b does nothing."""
    rng = np.random.default_rng(seed)
    for used, openness, noise in zip(*rng.random((3, count)), strict=True):
        names = ["a"] * int(used < 0.5) + ["b"] * int(used * 100 % 1 < 0.5)
        effect = 0.6 * (2 * openness - 1) * (("a" in names) - 0.5)
        yield Outcome(names, {"open": 1 + 4 * openness}, 0.75 + effect + noise / 2)


@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_the_personaliser_finds_a_planted_effect(noise):
    fitted = Personaliser.fit(list(outcomes(20_000)), ["a", "b"], noise)
    keen, wary = (fitted.effects({"open": value}) for value in (5, 1))
    assert keen["a"].low > 0 > wary["a"].high
    assert keen["a"].estimate == pytest.approx(0.6, abs=0.1)
    assert abs(keen["b"].estimate) < 0.1


def test_one_outcome_moves_the_personalisers_sum_by_at_most_its_clip(monkeypatch):
    seen = []
    monkeypatch.setattr(
        Entropy, "add_noise", lambda _, sums, std: seen.append((sums[0].clone(), std))
    )
    extreme = Outcome(["a"], dict.fromkeys(("open", "neurotic", "agreeable"), 5), 1e9)
    for extra in ([], [extreme]):
        Personaliser.fit([*outcomes(50), *extra], ["a", "b"], 2.0)
    (without, std), (within, _) = seen
    assert float((within - without).norm()) == pytest.approx(std / 2)


def test_a_bad_option_of_the_generator_costs_no_training(quick, tmp_path):
    with pytest.raises(InputError, match="reads at most 128"):
        quick(toy.conversations(4), max_length=999, output_dir=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_bot_without_its_settings_is_refused(saved_bot, tmp_path):
    shutil.copytree(saved_bot, tmp_path / "bot", ignore=shutil.ignore_patterns("bot.json"))
    with pytest.raises(InputError, match=r"no bot\.json"):
        Chatbot(tmp_path / "bot")


def test_a_resumed_run_finishes_its_audit(quick, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    rows = [{"messages": [{"role": "assistant", "content": "Hi"}]}] * 4
    options = {"method": "dpsgd", "audit": True, "output_dir": tmp_path / "bot"}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("selectivedp.training.auditing.audit_model", interrupt)
        quick(rows, **options)
    assert quick(rows, resume=True, **options).audit.canaries
