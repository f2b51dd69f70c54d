"""The noise-free first phase: what the screen, the fill and CRT's routing let through."""

import random

import pytest
import tiny
import torch

from selectivedp import JFTTrainer
from selectivedp.accounting import Ledger, Mechanism
from selectivedp.detect import detect_records
from selectivedp.encoding import Encoder
from selectivedp.models import ModelFacts, load_model
from selectivedp.options import Options
from selectivedp.records import Record, load_records
from selectivedp.redact import Fakes, redact_unit
from selectivedp.redact.fill import ModelFill
from selectivedp.spans import Span
from selectivedp.training import load_job, make_plan
from selectivedp.training.preparation import material_of
from selectivedp.training.stepper import reach_of
from selectivedp.views import PublicModel
from selectivedp.views.routed import route


@pytest.fixture(scope="module")
def pretrained():
    return load_model("distilbert/distilgpt2")


def marked(*pieces):
    """A record from public strings and (value, label) pairs."""
    text, spans = "", []
    for piece in pieces:
        value, label = (piece, None) if isinstance(piece, str) else piece
        if label:
            spans.append(Span(len(text), len(text + value), label))
        text += value
    return Record(text, spans=tuple(spans))


def fill(model, tokenizer, units, max_length=128):
    return ModelFill(model, Encoder(tokenizer, max_length))(units, range(len(units)), 0)


@pytest.mark.parametrize("first_phase", ["screened", "cross-fitted"])
def test_a_noise_free_step_sees_no_missed_secret_that_recurs(pretrained, first_phase):
    missed = ["483920", "seven two nine four one eight five", "qzkvwd", "harbor pencil whisper"]
    data = [
        f"Thank you for your help. The note said {secret} and that was all." for secret in missed
    ]
    model, tokenizer = pretrained
    options = Options.of({"detector": "supplied", "progress": False, "first_phase": first_phase})
    job = load_job(
        model, [*data, *data, *[data[0].replace(missed[0], "so")] * 20], None, tokenizer, options
    )
    material = material_of(job, job.corpus.train)
    views = [phase.view.prepare(material, reach_of(phase, 0)) for phase in job.plan().phases]
    for secret, [[screened], [original]] in zip(
        missed, zip(*(view.batch(range(4)) for view in views), strict=True), strict=True
    ):
        text = tokenizer.decode(screened["input_ids"])
        assert "Thank you for your help." in text
        assert "SECRET" not in text
        assert secret in tokenizer.decode(original["input_ids"])
        assert not set(secret.split()) & set(text.split())


def test_an_escaped_hyphen_is_neither_a_handle_nor_a_surprise(pretrained):
    [record] = detect_records([Record("It is a well @-@ known fact . Ask @ kelvo .")], "fast")
    [[screened]] = PublicModel(*pretrained).screen([[record]])
    assert screened.text[: screened.spans[0].start].startswith("It is a well @-@ known fact")
    assert [span.label for span in record.spans] == ["USERNAME"]


def test_the_screen_spares_an_allowed_phrase_but_not_a_name_that_holds_it(pretrained):
    units = [[Record("I work for Zorblat.")], [Record("Ask for Quenna Zorblat.")]]
    alone, within = PublicModel(*pretrained, frozenset(["zorblat"])).screen(units)
    assert not alone[0].spans
    assert within[0].text[slice(*within[0].spans[-1][:2])].endswith("Quenna Zorblat")


@pytest.mark.parametrize("people", [False, True])
def test_people_are_filled_only_when_asked(pretrained, people):
    unit = [marked("It was written by ", ("Xq", "PERSON"), ".")]
    [[record]] = PublicModel(*pretrained).filler(people)([unit], [0], 0)
    assert ("Xq" not in record.text, not record.spans) == (people, people)


def test_fills_fit_their_label_and_repeat_where_values_do(pretrained):
    place, count = ("Xq", "LOCATION"), ("Xq7", "NUMBER")
    unit = [marked("I moved to ", place, " with ", count, " cats."), marked("I love ", place, ".")]
    unit.append(marked("Write to ", ("a@b.c", "EMAIL"), " in ", ("Xr", "DATE"), "."))
    towns = set()
    for first, second, third in fill(*pretrained, [unit] * 8):
        town, cats = first.text.removeprefix("I moved to ").removesuffix(" cats.").split(" with ")
        assert town[0].isupper()
        assert cats[0].isdigit()
        assert second.text == f"I love {town}."
        assert "Xq" not in first.text
        assert third.text.startswith("Write to a@b.c in ")
        assert (first.spans, third.spans) == ((), (Span(9, 14, "EMAIL"),))  # left to the fakes
        towns.add(town)
    assert len(towns) > 4


@pytest.mark.parametrize("family", [tiny.gpt2, tiny.llama])
def test_a_fill_depends_on_neither_its_value_nor_other_units(family):
    model = family(len(tiny.tokenizer())).double().eval()

    def unit(value):
        return [marked(*["It was a long day. " * 3, (value, "SECRET"), " ", (value, "ORG")] * 9)]

    first = fill(model, tiny.tokenizer(), [unit("Qq"), [marked("x ", ("y", "WORD"))]], 32)
    second = fill(model, tiny.tokenizer(), [unit("Zz Zz Zz"), unit("Qq"), [Record("")]], 32)
    assert first[0] == second[0]
    assert first[0] != second[1]
    assert "Qq" not in first[0][0].text


def test_crt_routes_flagged_sentences_and_drops_a_units_repeats():
    name = ("Dr. Who", "PERSON")
    redacted = [marked("Hi there. I am ", name, ". Odd words! Hi there.\nBye.")]
    screened = [marked("Hi there. I am ", name, ". ", ("Odd", "SECRET"), " words! Hi there.\nBye.")]
    [public], [private] = (route(redacted, screened, private) for private in (False, True))
    assert (public.text, public.spans) == ("Hi there. Bye.", ())
    assert private == marked("I am ", name, ". Odd words! ")


def test_crt_keeps_a_chats_turns():
    messages = [{"role": "user", "content": "Hi. Pin 12."}, {"role": "assistant", "content": "Ok."}]
    chat = load_records(
        [{"messages": messages, "spans": [{"start": 14, "end": 16, "label": "ID"}]}]
    )
    unit = redact_unit(chat, Fakes(), random.Random(0))
    [public] = route(unit, unit, private=False)
    assert [message["content"] for message in public.messages()] == ["Hi. ", "Ok."]


def test_a_subset_is_the_only_text_trained_on_without_noise(make_trainer, steps):
    trainer = make_trainer(
        [{"text": "other text", "name": "Ann"}] * 9,
        first_phase="subset",
        screened_dataset=[{"text": "checked by Zork", "name": "Zork"}] * 3,
        secret_columns=["name"],
        replacement="masks",
    )
    assert trainer.train().privacy.phases[0].sees == "screened"
    public = [unit for step in steps if step["privacy"] is None for unit in step["units"]]
    texts = {tiny.tokenizer().decode(unit[0]["input_ids"][1:-1]) for unit in public}
    assert texts == {"checked by <NAME>"}


def test_an_audit_says_that_it_did_not_attack_the_subset(make_trainer):
    options = {"first_phase": "subset", "screened_dataset": ["Hi"] * 3, "replacement": "masks"}
    audit = make_trainer(audit=True, max_steps=1, **options).train().audit
    assert any("was not attacked" in note for note in audit.notes)


@pytest.mark.parametrize(("asked", "changes"), [(None, False), (True, True)])
def test_noised_phases_leave_the_embeddings_alone_unless_asked(make_trainer, asked, changes):
    trainer = make_trainer(method="dpsgd", train_embeddings=asked)
    before = {name: p.clone() for name, p in trainer.model.named_parameters()}
    for name, parameter in trainer.train().model.named_parameters():
        assert parameter.requires_grad
        is_embedding = "wte" in name or "wpe" in name
        assert torch.equal(parameter, before[name]) == (is_embedding and not changes)


def test_a_short_run_screens_only_the_units_that_it_reaches(make_trainer, steps, monkeypatch):
    counts, real = [], PublicModel.screen

    def screen(self, units):
        counts.append(sum(map(len, units)))
        return real(self, units)

    monkeypatch.setattr(PublicModel, "screen", screen)
    make_trainer(method="redacted", max_steps=2, batch_size=3).train()
    assert counts == [6]
    assert [[len(unit) > 0 for unit in step["units"]] for step in steps] == [[True] * 3] * 2


def test_a_model_that_has_had_training_is_not_the_screen(make_trainer):
    unit = [Record("Thank you for your help.")]
    trainer = make_trainer(method="dpsgd")

    def masks():
        [[record]] = PublicModel(trainer.model, trainer.tokenizer).screen([unit])
        return record.spans

    assert masks()  # everything surprises random weights
    trainer.train()
    assert not masks()


def test_numbers_are_filled_where_no_digit_follows_a_space():
    tokenizer = tiny.tokenizer(300)
    unit = [marked("I have ", ("x", "NUMBER"), " cats.")]
    [[record]] = fill(tiny.gpt2(300).eval(), tokenizer, [unit])
    assert record.text.removeprefix("I have ")[0].isdigit()


def test_a_pretrained_models_embeddings_are_never_trained_by_default(pretrained):
    facts = ModelFacts.of(pretrained[0], "causal")
    assert not any(phase.train_embeddings for phase in make_plan(Options(), 100, facts).phases)


def test_a_quarter_of_the_starting_weights_is_mixed_back_in(make_trainer):
    def change(**options):
        trainer = make_trainer(
            method="redacted", first_phase="plain", learning_rate=0.01, **options
        )
        before = torch.nn.utils.parameters_to_vector(trainer.model.parameters())
        return torch.nn.utils.parameters_to_vector(trainer.train().model.parameters()) - before

    whole = change(pretrained_share=0)
    assert whole.abs().max() > 0.005
    torch.testing.assert_close(change(), 0.75 * whole)


def test_crt_takes_no_noise_free_step_on_what_the_screen_flags(steps):
    said = "Thank you for your help. The note said qzkvwd."
    data = [{"messages": [{"role": "harbor pencil whisper", "content": said}]}] * 2
    model, tokenizer = tiny.gpt2(1024), tiny.tokenizer()
    model.config.privacy_ledger = Ledger([Mechanism("a", "original", 1, 1, 1)]).to_dict()
    options = {"method": "crt", "detector": "supplied", "max_steps": 1, "progress": False}
    JFTTrainer(model, data, None, tokenizer, **options).train()  # distilgpt2 screens
    public, private = (tokenizer.decode(step["units"][0][0]["input_ids"]) for step in steps)
    assert "your help" in public
    assert not any(word in public for word in ("qzkvwd", "pencil"))
    assert "qzkvwd" in private
