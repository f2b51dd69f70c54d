import json
import sys

import pytest
import tiny
from transformers import AutoModelForCausalLM, BertConfig, BertForMaskedLM

from selectivedp.cli import main
from selectivedp.simulate import support_chats


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    tiny.save_language_model(folder / "base")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    BertForMaskedLM(BertConfig(vocab_size=1024, **sizes)).save_pretrained(folder / "bert")
    tiny.tokenizer().save_pretrained(folder / "bert")
    tiny.gpt2().save_pretrained(folder / "no-tokenizer")
    lines = [json.dumps({"text": chat["text"]}) + "\n" for chat in support_chats(20)]
    (folder / "chats.jsonl").write_text("".join(lines))
    (folder / "broken.jsonl").write_text(lines[0] + '{"text": "Quux\n')
    (folder / "empty.jsonl").write_text("")
    return folder


@pytest.fixture
def run(inputs, monkeypatch, capfd):
    def run(command):
        monkeypatch.chdir(inputs)
        monkeypatch.setattr(sys, "argv", ["selectivedp", *command.split()])
        capfd.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capfd.readouterr()

    return run


def test_train_with_the_defaults_writes_a_model_and_its_guarantee(run, tmp_path):
    code, out, err = run(
        f"train chats.jsonl --model base --out {tmp_path} --holdout .2 --max-steps 2"
    )
    assert code == 0
    assert "Held-out perplexity" in out
    assert "detected_swap" in out
    assert "left" in err
    saved = json.loads((tmp_path / "privacy.json").read_text())
    assert (saved["format_version"], saved["delta"], saved["units"]) == (2, 1e-6, 16)
    assert saved["epsilon"].keys() == {"detected", "detected_swap", "missed", "missed_amplified"}
    assert saved["phases"][-1]["sees"] == "original"
    assert max(phase["steps"] for phase in saved["phases"]) == 2
    assert AutoModelForCausalLM.from_pretrained(tmp_path).config.model_type == "gpt2"


def test_saved_spans_are_reused(run, tmp_path):
    assert run(f"detect chats.jsonl --detector digits --out {tmp_path}/spans.jsonl")[0] == 0
    train = "train chats.jsonl --model base --max-steps 1"
    plans = [
        run(f"{train} --dry-run {how}")[1]
        for how in (f"--spans {tmp_path}/spans.jsonl", "--detector digits")
    ]
    assert plans[0].splitlines()[:-1] == plans[1].splitlines()[:-1]
    assert all(word in plans[0] for word in ("Units: 20", "Masked", "detected_swap", "time"))
    assert run(f"{train} --spans {tmp_path}/spans.jsonl --out {tmp_path}/out")[0] == 0
    assert json.loads((tmp_path / "out/privacy.json").read_text())["detector"] == "digits"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.jsonl --model base", "missing.jsonl"),
        ("chats.jsonl --model base --text-column body", "body"),
        ("chats.jsonl --model base --unit customer", "customer"),
        ("chats.jsonl --model base --eval missing.csv", "missing.csv"),
        ("empty.jsonl --model base", "empty.jsonl"),
        ("broken.jsonl --model base", "line 2"),
        ("chats.jsonl --model base --epsilon -1", "epsilon"),
        ("chats.jsonl --model base --epsilon 1e9", "epsilon"),
        ("chats.jsonl --model base --detector psychic", "psychic"),
        ("chats.jsonl --model bert --task causal", "cannot be trained privately"),
        ("chats.jsonl --model bert", "a column 'label'"),
        ("chats.jsonl --model no-tokenizer", "tokenizer"),
        ("chats.jsonl --model ./no/such/folder", "no such folder"),
        ("chats.jsonl --model base --out base", "already in use"),
        ("chats.jsonl --model base --out chats.jsonl/out", "cannot write"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(run, inputs, arguments, cause):
    before = {path: path.stat().st_mtime_ns for path in inputs.rglob("*")}
    code, out, err = run(f"train --out new {arguments}")
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert "Quux" not in err
    assert before == {path: path.stat().st_mtime_ns for path in inputs.rglob("*")}


def test_a_recurrent_model_is_trained_and_then_audited(run, tmp_path):
    sizes = "--hidden-size 8 --vocab-size 400 --num-layers 2 --no-tie-embeddings"
    quick = "--detector digits --first-phase plain --replacement fakes --max-steps 2 --resume"
    code, _, _ = run(f"train chats.jsonl --model gru {sizes} {quick} --out {tmp_path}/model")
    assert code == 0
    assert json.loads((tmp_path / "model/privacy.json").read_text())["method"] == "selective-dpsgd"
    others = tmp_path / "others.txt"
    others.write_text("".join(f"Order {n} is late.\n" for n in range(12)))
    audit = f"audit {tmp_path}/model --members chats.jsonl --non-members {others}"
    assert run(f"{audit} --out {tmp_path}/audit")[0] == 0


def test_a_classifier_is_trained_from_a_table_and_is_not_audited(run, tmp_path):
    table = tmp_path / "rows.csv"
    table.write_text("Reviews\n\nSentence;Label\n" + "good 12;007\nbad;7\n" * 4)
    options = f"--text-column sentence --method dpsgd --max-steps 1 --out {tmp_path}/model"
    assert run(f"train {table} --model bert {options}")[0] == 0
    config = json.loads((tmp_path / "model/config.json").read_text())
    assert config["label2id"] == {"7": 0, "007": 1}
    audit = f"audit {tmp_path}/model --members chats.jsonl --non-members {tmp_path}/other.txt"
    (tmp_path / "other.txt").write_text("other")
    code, _, err = run(f"{audit} --out {tmp_path}/audit")
    assert (code, "need a causal model" in err) == (2, True)
