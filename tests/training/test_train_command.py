import json
import sys
from importlib.metadata import version

import pytest
import tiny
from transformers import AutoModelForCausalLM, BertConfig, BertForMaskedLM

from selectivedp.cli import main
from selectivedp.options import DECLARED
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
    assert plans[0].partition("Estimated")[0] == plans[1].partition("Estimated")[0]
    assert all(
        word in plans[0] for word in ("Units: 20", "Masked", "detected_swap", "time", "memory")
    )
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


def test_a_config_file_sets_options_and_a_flag_overrides_it(run, tmp_path):
    config = tmp_path / "run.yaml"
    config.write_text(
        "model: base\ntrain_dataset: chats.jsonl\nmethod: dpsgd\nepsilon: 8\ndelta: 1e-5\n"
        "learning_rate: 1e-4\nmax_steps: 1\naudit: true\nunit_column:\ndetector: supplied\n"
        f"peft_config: {{r: 2, target_modules: [c_attn]}}\noutput_dir: {tmp_path / 'out'}\n"
    )
    assert run(f"train --config {config} --epsilon 2 --no-audit")[0] == 0
    saved = json.loads((tmp_path / "out/privacy.json").read_text())
    assert (saved["method"], saved["delta"], saved["canary_units"]) == ("dpsgd", 1e-5, 0)
    assert 1.98 < saved["epsilon"]["detected"] <= 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            "epsilon: 1\nepochs: 2",
            "line 2: there is no option epochs; did you mean num_train_epochs",
        ),
        ("epsilon: 1\n\nepsilon: 9", "line 3: epsilon is given twice"),
        ("batch_size: many", "line 1: batch_size must be a positive whole number"),
        ("model: [a, b]", "line 1: model must be a name"),
        ("seed: 1\n  audit: [", "line 2: not valid YAML"),
        ("seed: !!python/object/apply:os.getpid []", "line 1: not valid YAML"),
        ("- epsilon", "a line `name: value`"),
    ],
)
def test_a_faulty_config_file_is_refused_with_its_line(run, tmp_path, content, cause):
    (tmp_path / "run.yaml").write_text(content)
    code, _, err = run(f"train chats.jsonl --model base --dry-run --config {tmp_path}/run.yaml")
    assert (code, err.count("\n"), cause in err) == (2, 1, True)


def test_every_option_that_is_not_an_object_has_a_flag(run):
    shown = run("train --help")[1]
    assert all(option.flag in shown for option in DECLARED.values() if option.flag)
    assert {name for name, option in DECLARED.items() if not option.flag} == {
        *("spent", "peft_config", "model_init_kwargs", "lr_scheduler_kwargs")
    }
    assert run("--version")[:2] == (0, f"selectivedp {version('selectivedp')}\n")


@pytest.mark.parametrize("how", ["--dry-run", "--method dpsgd", "--method dpsgd --dry-run"])
@pytest.mark.parametrize("others", [10, 400])
def test_a_secret_in_several_units_is_pointed_out_in_every_run(run, tmp_path, how, others):
    cards = ["4111 1111 1111 1111", "4111-1111-1111-1111"] * 5
    lines = [f"my card is {card} thanks" for card in cards] + ["where is it"] * others
    (tmp_path / "cards.txt").write_text("\n".join(lines))
    options = f"--model base --max-steps 1 --out {tmp_path}/out {how}"
    code, _, err = run(f"train {tmp_path}/cards.txt {options}")
    assert code == 0
    assert "1 of 1 distinct secrets occur in more than one unit (at most 10)" in err


@pytest.mark.parametrize("method", ["dpsgd", "none", "redacted --first-phase light-noise"])
@pytest.mark.parametrize("saved_spans", [False, True])
def test_an_audit_uses_the_detector_that_the_run_was_given(run, tmp_path, method, saved_spans):
    marking = "--detector digits"
    if saved_spans:
        run(f"detect chats.jsonl {marking} --out {tmp_path}/spans.jsonl")
        marking = f"--spans {tmp_path}/spans.jsonl"
    run(
        f"train chats.jsonl --model base --max-steps 1 --method {method} {marking} "
        f"--out {tmp_path}/m"
    )
    (tmp_path / "others.txt").write_text("Order 12 is late.")
    files = f"--members chats.jsonl --non-members {tmp_path}/others.txt"
    assert run(f"audit {tmp_path}/m {files} --out {tmp_path}/a")[0] == 0
    assert json.loads((tmp_path / "a/audit.json").read_text())["detector"] == "digits"
