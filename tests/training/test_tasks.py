"""Classification, sequence-to-sequence and chat tuning, from files to saved models."""

import copy
import math
import random

import chats
import pytest
import tiny
import torch
import transformers

from selectivedp import InputError, JFTTrainer
from selectivedp.encoding import Encoder, replies
from selectivedp.models import max_length_of
from selectivedp.options import Options
from selectivedp.records import load_records
from selectivedp.training import load_job
from selectivedp.training.migration import as_begun
from selectivedp.training.run_folder import Claim

QUICK = {"detector": "digits", "first_phase": "plain", "replacement": "fakes", "progress": False}


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    """Pretrained as a masked model, with no classifier."""
    folder = tmp_path_factory.mktemp("bert")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "film", "the", "was"]
    words += ["id", *"0123456789"]
    vocab = {word: n for n, word in enumerate([*words, *(f"##{digit}" for digit in range(10))])}
    transformers.BertTokenizer(vocab=vocab).save_pretrained(folder)
    config = tiny.stock("bert", pad_token_id=0, max_position_embeddings=32).config
    transformers.BertForMaskedLM(config).save_pretrained(folder)
    return folder


def reviews(count, seed=0):
    rng = random.Random(seed)
    return [
        {"text": f"id {rng.randrange(999)}", "more": f"the film was {word}", "label": label}
        for word, label in rng.choices([("good", "yes"), ("bad", "no")], k=count)
    ]


@pytest.mark.parametrize("lora_rank", [None, 4])
def test_a_pair_classifier_learns_and_loads_as_a_pipeline(bert, tmp_path, lora_rank):
    options = {"learning_rate": (3e-3, 1e-4), "num_train_epochs": (12, 1), "lora_rank": lora_rank}
    options["batch_size"] = (8, 40)
    result = JFTTrainer(
        bert,
        reviews(96),
        reviews(20, 1),
        pair_column="more",
        output_dir=tmp_path,
        **QUICK | options,
    ).train()
    assert result.metrics["accuracy_after"] == 1
    assert "class label" in str(result)
    assert type(result.model) is transformers.BertForSequenceClassification
    assert result.model.config.privacy_ledger["entries"]
    classify = transformers.pipeline("text-classification", tmp_path)
    pairs = [{"text": "id 5", "text_pair": f"the film was {word}"} for word in ("good", "bad")]
    assert [answer["label"] for answer in classify(pairs)] == ["yes", "no"]


def test_a_model_that_cannot_run_in_bfloat16_trains_in_float32(bert, monkeypatch, steps):
    monkeypatch.setattr("selectivedp.models.devices.has_fast_bf16", lambda device: True)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "pooler_hidden_size": 8, "vocab_size": 31}
    config = transformers.DebertaConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    options = {"tokenizer": bert, "method": "none", "max_steps": 1, "progress": False}
    data = [{"text": word, "label": n} for n, word in enumerate(["bad film", "good"])]
    model = transformers.DebertaForSequenceClassification(config)
    for bf16 in (None, False):
        JFTTrainer(copy.deepcopy(model), data, bf16=bf16, **options).train()
    torch.testing.assert_close(steps[0]["gradient"], steps[1]["gradient"], rtol=0, atol=0)


def test_both_texts_of_a_pair_are_redacted_with_one_fake_a_value(bert, steps):
    data = [{"text": "id 123456", "more": "film 123456", "label": n % 2} for n in range(4)]
    JFTTrainer(bert, data, pair_column="more", method="redacted", max_steps=1, **QUICK).train()
    tokenizer = transformers.AutoTokenizer.from_pretrained(bert)
    for [example] in steps[0]["units"]:
        _, _, first, _, _, second, _ = tokenizer.decode(example["input_ids"]).split()
        assert first == second != "123456"
        assert (example["token_type_ids"][0], example["token_type_ids"][-1]) == (0, 1)
    assert sorted(example["labels"] for [example] in steps[0]["units"]) == [0, 0, 1, 1]


def test_a_classifier_is_screened_by_default_and_says_the_same_of_any_lengths(bert, caplog):
    said = []
    for longest in (2, 20):
        data = [{"text": "the film was good " * n, "label": n % 2} for n in (1, 2, longest)]
        trainer = JFTTrainer(bert, data, detector="digits", max_steps=1, progress=False)
        said.append(" ".join(caplog.messages))
        caplog.clear()
    assert said[0] == said[1]
    assert said[0].count("loses its end") == 1
    assert trainer.dry_run().privacy == trainer.train().privacy
    assert trainer.train().privacy.phases[0].sees == "screened"


def test_a_mostly_hidden_text_is_left_to_the_private_phase(bert, steps):
    data = [{"text": text, "label": n} for n, text in enumerate(["the film was good", "id 1 id 2"])]
    options = {"detector": "digits", "first_phase": "screened", "max_steps": 1, "progress": False}
    JFTTrainer(bert, data, **options).train()
    labels = [[example["labels"] for unit in step["units"] for example in unit] for step in steps]
    assert labels == [[0], [0, 1]]


def test_robertas_positions_leave_room_for_its_padding():
    model = tiny.stock("roberta", "classification", max_position_embeddings=34)
    assert model(torch.full((1, max_length_of(model)), 5)).logits.shape == (1, 3)
    assert max_length_of(model) == 32


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([{"text": "a", "label": 1}] * 2, {}, "at least two distinct"),
        ([{"text": "a", "label": 1}, {"text": "a", "label": ""}], {}, "record 2: the label cell"),
        ([{"text": "a", "label": n} for n in range(1001)], {}, "right column"),
        (reviews(9), {"eval_dataset": [{"text": "a", "label": "?"}]}, "record 1 of the evaluation"),
        ([{"text": "a", "label": n} for n in ("true", "TRUE", "false")], {}, "look like one"),
        (reviews(9), {"secret_columns": ["label"]}, "labels are public"),
        (reviews(9), {"target_column": "more", "task": "classification"}, "does not apply"),
        (reviews(9), {"audit": True}, "need a causal model"),
    ],
)
def test_unusable_classification_data_is_refused(bert, data, options, message):
    with pytest.raises(InputError, match=message):
        JFTTrainer(bert, data, **QUICK | options)


@pytest.mark.parametrize("family", ["t5", "bart"])
def test_seq2seq_perplexity_falls_as_transformers_measures_it(family, tmp_path):
    tokenizer = tiny.tokenizer()
    tiny.stock(family, "seq2seq", len(tokenizer)).save_pretrained(tmp_path / "base")
    tokenizer.save_pretrained(tmp_path / "base")
    data = [{"text": f"order {n} is late", "target": f"sorry about {n}" * (n % 3 + 1)}
            for n in range(30)]  # fmt: skip
    options = {"learning_rate": 0.01, "gradient_checkpointing": True}
    result = JFTTrainer(
        tmp_path / "base", data[3:], data[:3], output_dir=tmp_path / "out", **QUICK | options
    ).train()
    assert result.metrics["perplexity_after"] < 0.5 * result.metrics["perplexity_before"]
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "out")
    pairs = [tokenizer(r["text"], text_target=r["target"], return_tensors="pt") for r in data[:3]]
    loss = sum(model(**pair).loss.item() * pair["labels"].numel() for pair in pairs)
    expected = math.exp(loss / sum(pair["labels"].numel() for pair in pairs))
    assert result.metrics["perplexity_after"] == pytest.approx(expected, rel=0.02)


CHAT = [
    {"role": "user", "content": "assistant: hi"},
    {"role": "assistant", "content": " Hello <|endoftext|> there "},
    {"role": "user", "content": "Hello"},
    {"role": "assistant", "content": "Bye"},
]


def learned(tokenizer, max_length=512):
    encoder = Encoder(tokenizer, max_length, targets=replies)
    [chunks] = encoder.encode(load_records([{"messages": CHAT}]))
    ids = [token for chunk in chunks for token in chunk["input_ids"][1:]]
    labels = [token for chunk in chunks for token in chunk["labels"][1:]]
    assert all(label in (-100, token) for token, label in zip(ids, labels, strict=True))
    return tokenizer.decode([label for label in labels if label >= 0])


def test_only_replies_and_their_endings_have_loss_under_a_template():
    tokenizer = tiny.tokenizer.__wrapped__()
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>"], special_tokens=True)
    tokenizer.chat_template = (
        "<|im_start|>system\nHello<|im_end|>\n{% for m in messages %}"
        "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    )
    expected = " Hello <|endoftext|> there <|im_end|>Bye<|im_end|>"
    assert learned(tokenizer) == learned(tokenizer, 5) == expected


def test_only_replies_have_loss_with_a_trimming_template_or_none():
    tokenizer = tiny.tokenizer.__wrapped__()
    assert learned(tokenizer).split() == ["Hello", "<|endoftext|>", "there", "Bye<|endoftext|>"]
    tokenizer.chat_template = (
        "{% for m in messages %}[{{ m.role }}]{{ m.content | trim }};{% endfor %}"
    )
    assert learned(tokenizer) == "Hello <|endoftext|> there;Bye;"


def test_chat_tuning_trains_on_replies_and_refuses_data_without_any(make_trainer, steps):
    make_trainer([{"messages": CHAT[2:]}] * 3, task="chat", method="dpsgd").train()
    labels = steps[0]["units"][0][0]["labels"]
    assert tiny.tokenizer().decode([t for t in labels if t >= 0]).strip() == "Bye<|endoftext|>"
    with pytest.raises(InputError, match="no message with the role 'assistant'"):
        make_trainer(["plain text"], task="chat")


@pytest.mark.parametrize(
    ("family", "more", "options", "task"),
    [
        ("smollm2", [], {}, "chat"),
        ("smollm2", [], {"task": "causal"}, "causal"),
        ("smollm2", [], {"method": "crt"}, "causal"),
        ("smollm2", ["plain text"], {}, "causal"),
        (None, [], {}, "causal"),
    ],
)
def test_an_instruction_model_learns_the_replies_of_chats_by_default(family, more, options, task):
    tokenizer = chats.tokenizer(family) if family else tiny.tokenizer()
    options = Options.of({"detector": "digits"} | options)
    job = load_job(tiny.gpt2(len(tokenizer)), [CHAT, *more], None, tokenizer, options)
    [[example]] = job.encoder.encode(load_records([CHAT[2:]]))
    assert (job.facts.task, -100 in example["labels"]) == (task, task == "chat")


def test_rows_of_messages_are_trained_as_chats_unless_an_older_run_began_otherwise():
    tokenizer = chats.tokenizer("smollm2")
    rows = [{"chat_id": n, **message} for n in (1, 2) for message in CHAT]
    options = Options.of({"method": "dpsgd"})
    job = load_job(tiny.gpt2(len(tokenizer)), rows, None, tokenizer, options)
    assert [[chat.messages() for chat in unit] for unit in job.corpus.train] == [[CHAT]] * 2
    older = as_begun(job, Claim(format_version=1))
    assert (job.facts.task, older.facts.task) == ("chat", "causal")
    assert [len(unit) for unit in older.corpus.train] == [4, 4]


def test_a_causal_model_learns_the_completions_of_prompts(make_trainer, steps):
    data = [{"prompt": "Hello", "completion": "Bye"}] * 3
    make_trainer(data, method="none").train()
    labels = steps[0]["units"][0][0]["labels"]
    assert tiny.tokenizer().decode([t for t in labels if t >= 0]).strip() == "Bye<|endoftext|>"


@pytest.mark.parametrize("reply", ["Bye", [{"role": "assistant", "content": "Bye"}]])
def test_a_completion_goes_on_from_a_prompts_messages(make_trainer, steps, reply):
    turns = [("system", "Be kind"), ("assistant", "Hello"), ("user", "Go")]
    prompt = [{"role": role, "content": text} for role, text in turns]
    columns = {"text_column": "prompt", "target_column": "completion"}
    make_trainer([{"prompt": prompt, "completion": reply}], method="none", **columns).train()
    [example], decode = steps[0]["units"][0], tiny.tokenizer().decode
    whole = "system: Be kind\nassistant: Hello\nuser: Go\nassistant: Bye"
    assert decode(example["input_ids"][1:-1]).strip() == whole
    assert decode([token for token in example["labels"] if token >= 0][:-1]).strip() == "Bye"


@pytest.mark.parametrize(
    ("options", "is_last_alone"),
    [({}, True), ({"learning_rate": 1e-3}, False), ({"full_finetuning": True}, False)],
)
def test_dpsgd_on_few_units_trains_only_a_new_classifiers_last_layer(
    make_trainer, monkeypatch, options, is_last_alone
):
    monkeypatch.setattr("selectivedp.models.facts._TOY_PARAMETERS", 0)  # as if pretrained
    model = tiny.stock("distilbert", "classification", 1024, num_labels=2)
    before = {name: weight.clone() for name, weight in model.named_parameters()}
    rows = [{"text": "ok " * n, "label": n % 2} for n in range(1, 9)]
    make_trainer(rows, model, method="dpsgd", **options).train()
    changed = {name for name, weight in model.named_parameters() if not weight.equal(before[name])}
    assert {"classifier.weight", "classifier.bias"} <= changed
    assert (len(changed) == 2) == is_last_alone
