"""DialGuide."""

import pytest
import toy

from selectivedp import InputError
from selectivedp.detect import get_detector
from selectivedp.options import Options
from selectivedp.training import make_plan
from selectivedp_dialog import Candidate, Guidelines, load_conversations
from selectivedp_dialog.guidelines.rule import Rule
from selectivedp_dialog.training.guidelines import with_guidelines

REFUND = "If someone asks for a refund, then tell them they can send it back to Acme Corp."
DOG = "When someone talks about their dog, ask them what breed it is."


@pytest.fixture
def rules(tmp_path):
    path = tmp_path / "rules.txt"
    path.write_bytes(f"\ufeff# Support\r\n\r\n- {REFUND}\r\n{DOG}\r\n".encode())
    return path


def test_a_rule_is_split_and_its_action_turned_into_speech():
    rule = Rule.parse("If they are sad, or tired, then tell them to rest and that you hear them.")
    assert rule.condition == "If they are sad, or tired"
    assert rule.statement() == "you should rest and that I hear you."
    assert Rule.parse("Be brief.") == ("Be brief.", "", "Be brief.")


def test_only_a_fitting_rule_is_used_and_edits_are_picked_up(rules, caplog):
    part = Guidelines(rules)
    assert part.find(["I want my money back for this order."]) == REFUND
    assert part.find(["My dog loves long walks."]) == DOG
    assert part.find(["What time is it in Lima?"]) is None
    rules.write_text("If someone asks the time, say you have no clock.\nBe brief.")
    assert part.find(["What time is it in Lima?"]).endswith("no clock.")
    assert part.find(["My dog loves long walks."]) == "Be brief."
    rules.write_bytes(b"\x81")  # in neither UTF-8 nor Windows-1252
    assert part.find(["My dog loves long walks."]) == "Be brief."
    assert "line 1: not UTF-8" in caplog.text
    with pytest.raises(InputError, match="is not a file"):
        Guidelines(rules.parent / "absent.txt")


def test_the_verifier_drops_what_strays_and_a_rules_own_names_are_no_secret(bot, rules):
    bot.parts.append(Guidelines(rules))
    context = bot.context("I want a refund.")
    candidates = [Candidate("You can send it back to Acme Corp."), Candidate("I like trains.")]
    for step in ("plan", "check"):
        for part in bot.parts:
            getattr(part, step)(context, *[candidates] * (step == "check"))
    assert [each.dropped for each in candidates] == [None, "does not follow the guideline"]


@pytest.mark.parametrize(
    ("trained", "ending"), [(True, "assistant: [Say (no).]"), (False, "assistant:")]
)
def test_the_generator_reads_the_rule_as_it_was_trained_to(bot, trained, ending):
    bot.generator.model.config.knows_guidelines, read = trained, []
    layer = bot.generator.fast.get_input_embeddings()
    layer.register_forward_pre_hook(lambda _, inputs: read.extend(inputs[0][0].tolist()))
    context = bot.context("Hi")
    context.plan.guideline = "Say [no]."
    assert context.planned.length == len(read)
    text = bot.generator.tokenizer.decode(read)
    assert text.endswith(ending)
    assert ("system: Say [no]." in text) != trained


def test_training_shows_a_random_rule_a_fifth_of_the_time(quick):
    rows = [
        {"messages": [{"role": "assistant", "content": "Hi", "guideline": f"r{n}"}]}
        for n in range(500)
    ]
    conversations = load_conversations(rows)
    chats, options = [each.chat for each in conversations], Options.of({"method": "none"})
    chats = with_guidelines(chats, conversations, None, options, make_plan(options, 500))
    assert 370 < sum(chat.turns[0].tag == f"r{n}" for n, chat in enumerate(chats)) < 430
    assert quick(rows[:4], method="none").generator.knows_guidelines
    assert not quick(toy.conversations(2), method="none").generator.knows_guidelines


def test_a_secret_in_a_guideline_reaches_no_tag_and_under_noise_no_rule_changes_unit():
    reply = {"role": "assistant", "content": "Hi", "guideline": "If Marta Quill calls, say hello."}
    conversations = load_conversations([{"messages": [reply]}] * 30)
    chats, options = (
        [each.chat for each in conversations],
        Options.of({"missed_epsilon": 9, "progress": False}),
    )
    plan = make_plan(options, 30)
    tags = {
        chat.turns[0].tag
        for chat in with_guidelines(chats, conversations, get_detector("fast"), options, plan)
    }
    assert not any("Quill" in tag or "SECRET" in tag for tag in tags)
    assert {tag.startswith("If someone") for tag in tags} == {True, False}
