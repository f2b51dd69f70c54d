"""The page, in a real browser, and the server behind it."""

import json
import shutil
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from selectivedp_dialog import Part, load_conversations
from selectivedp_dialog.evaluation.study import Study
from selectivedp_dialog.page.chats import Chats
from selectivedp_dialog.page.server import create_app, page_server

MARKUP = "<img src=x onerror=document.title='ran'><b>so</b> &amp; </p>"
BROWSER = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
expect.set_options(timeout=120_000)


@contextmanager
def opened(content):
    if BROWSER is None:
        pytest.skip("chromium is not on PATH")
    server = page_server(content, "127.0.0.1", 0)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=BROWSER).new_page()
            page.goto(f"http://127.0.0.1:{server.port}/")
            yield page
    finally:
        server.shutdown()


class Echo(Part):
    def check(self, context, candidates):
        candidates[0].text, candidates[0].dropped = MARKUP, "is markup"

    def finish(self, context, text):
        return context.last


def test_a_chat_shows_its_reasons_keeps_markup_as_text_and_stores_a_rating(bot, tmp_path):
    bot.parts.append(Echo())
    with opened(Chats(bot, tmp_path)) as page:
        for text in (MARKUP, "Call me on 415-555-0132 please"):
            page.get_by_label("Your message").fill(text)
            page.get_by_role("button", name="Send").click()
            expect(page.locator(".assistant .text").last).to_have_text(text)
        expect(page.locator(".user .text").first).to_have_text(MARKUP)
        expect(page.locator(".why summary").first).to_contain_text("Strategy: ")
        expect(page.locator(".why li").first).to_have_text(f"“{MARKUP}” is markup.")
        assert page.locator("img, b").count() == 0
        assert not list(tmp_path.iterdir())
        reply = page.locator(".assistant").last
        reply.get_by_text("Rate this reply").click()
        reply.get_by_label("2").check()
        reply.get_by_label("Feedback").fill("Write to ann@example.org instead")
        reply.get_by_role("button", name="Save").click()
        expect(reply.locator("output")).to_have_text("Saved.")
    [path], [stored] = tmp_path.iterdir(), load_conversations(tmp_path)
    assert not any(secret in path.read_text() for secret in ("0132", "example.org"))
    assert (stored.ratings, list(stored.feedback)) == ({3: 2}, [3])
    assert stored.text(2).startswith("Call me on <SECRET>")


def test_people_rate_a_study_on_the_page(tmp_path):
    item = {"context": [{"role": "user", "content": MARKUP}], "replies": [MARKUP, "plain"]}
    study = Study.create(tmp_path, ["first-bot", "second-bot"], [item])
    with opened(study) as page:
        expect(page.locator("#left")).to_have_text("Left to rate: 1.")
        assert "first-bot" not in page.content()
        assert page.locator("img, b").count() == 0
        page.locator("section", has_text="plain").get_by_label("4").check()
        page.locator("section", has_text="onerror").get_by_label("1").check()
        letter = page.locator("section", has_text="plain").locator("h2").inner_text()[-1]
        page.get_by_label(letter, exact=True).check()
        page.get_by_role("button", name="Next").click()
        expect(page.locator("#left")).to_contain_text("That is all")
    [rating] = Study(tmp_path).ratings
    assert (rating.preferred, rating.scores) == (0, [1, 4])


def test_a_rated_chat_goes_on_being_stored_since_the_next_message_is_feedback(bot, tmp_path):
    client = create_app(Chats(bot, tmp_path)).test_client()
    key = client.post("/say", json={"text": "Hello"}).json["chat"]
    rating = {"chat": key, "turn": 1, "rating": 1, "feedback": "", "correction": "Hi there."}
    assert client.post("/rate", json=rating).status_code == 200
    client.post("/say", json={"chat": key, "text": "What do you mean?"}).close()
    [stored] = load_conversations(tmp_path)
    assert (stored.text(2), stored.corrections) == ("What do you mean?", {1: "Hi there."})
    assert key not in next(tmp_path.iterdir()).read_text()


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        ({"json": {"text": "Hi"}, "headers": {"Host": "rebound.test"}}, 400),
        ({"data": json.dumps({"text": "Hi"}), "content_type": "text/plain"}, 415),
        ({"json": {"text": "x" * (1 << 20)}}, 413),
        ({"json": {"text": 7}}, 400),
        ({"json": ["Hi"]}, 400),
        ({"json": {"text": "Hi", "chat": "unknown"}}, 400),
    ],
)
def test_a_bad_request_gets_a_short_error(bot, tmp_path, sent, status):
    response = create_app(Chats(bot, tmp_path)).test_client().post("/say", **sent)
    assert (response.status_code, list(response.json)) == (status, ["error"])


@pytest.mark.parametrize(("name", "status"), [("[::1]:80", 200), ("[::2]:80", 400)])
def test_a_page_on_ipv6_answers_at_its_own_address_alone(bot, tmp_path, name, status):
    client = create_app(Chats(bot, tmp_path), "::1").test_client()
    assert client.get("/mode", headers={"Host": name}).status_code == status
