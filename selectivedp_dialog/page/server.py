"""The page's web server."""

import logging
import re
import threading
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from selectivedp import InputError, SelectiveDPError
from selectivedp_dialog.evaluation.study import Study

logger = logging.getLogger(__name__)

try:
    from flask import Flask, Response, jsonify, request
    from werkzeug.exceptions import HTTPException
    from werkzeug.serving import BaseWSGIServer, make_server
except ImportError:
    raise SelectiveDPError("the page needs Flask; install selectivedp with [dialog]") from None

if TYPE_CHECKING:
    from selectivedp_dialog.page.chats import Chats

MAX_BYTES = 1 << 20
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def page_server(content: "Chats | Study", host: str, port: int) -> BaseWSGIServer:
    """A server that is bound and waits for `serve_forever`. Port 0 takes a free one."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    return make_server(host, port, create_app(content, host), threaded=True)


def create_app(content: "Chats | Study", host: str = "127.0.0.1") -> Flask:
    """Requests must be JSON, which another site's form cannot send."""
    app, lock = Flask(__name__), threading.Lock()  # the models serve one request at a time
    app.config["MAX_CONTENT_LENGTH"] = MAX_BYTES
    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    app.add_url_rule("/mode", "mode", lambda: {"study": isinstance(content, Study)})
    app.register_error_handler(Exception, _as_json)

    @app.before_request
    def check_host() -> None:
        """Or a site could point its own name at this machine."""
        if is_loopback(host) and not is_loopback(urlsplit(f"//{request.host}").hostname or ""):
            raise InputError("this page answers only at its local address")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    if isinstance(content, Study):
        _study_routes(app, content, lock)
    else:
        _chat_routes(app, content, lock)
    return app


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _chat_routes(app: Flask, chats: "Chats", lock: threading.Lock) -> None:
    @app.post("/say")
    def say() -> Response:
        key, text = _field("chat", str, None), _field("text", str)
        with lock:
            reply = chats.say(key, text)

        def store() -> None:
            with lock:
                chats.store(reply["chat"])

        response = jsonify(reply)
        response.call_on_close(store)  # so that the reply does not wait for the screen
        return response

    @app.post("/rate")
    def rate() -> dict[str, Any]:
        place = _field("chat", str), _field("turn", int)
        rating = _field("rating", int, None), _field("feedback", str), _field("correction", str)
        with lock:
            chats.rate(*place, *rating)
        return {}


def _study_routes(app: Flask, study: Study, lock: threading.Lock) -> None:
    @app.post("/item")
    def item() -> dict[str, Any]:
        """Take the rating of the last item, if there is one, and give the next."""
        if not re.fullmatch("[0-9a-f]{16}", rater := _field("rater", str)):
            raise InputError("a rater is 16 hexadecimal digits")
        with lock:
            if (rated := _field("item", int, None)) is not None:
                scores = _field("first", int), _field("second", int)
                study.rate(rated, rater, _field("choice", int, None), scores)
            return study.next_for(rater) or {"left": 0}


def _field(name: str, *kinds: type | None) -> Any:
    body = request.get_json()
    value = body.get(name) if isinstance(body, dict) else None
    if (None if value is None else type(value)) not in kinds:
        raise InputError(f"the request's {name} is missing or of the wrong kind")
    return value


def _as_json(error: Exception) -> tuple[dict[str, str], int]:
    """Only our own errors are known not to quote a message."""
    if isinstance(error, HTTPException):
        too_long = error.code == 413 and f"that is over the limit of {MAX_BYTES:,} bytes"
        return {"error": too_long or error.name}, error.code or 500
    if isinstance(error, InputError):
        return {"error": str(error)}, 400
    reason = error if isinstance(error, SelectiveDPError | OSError) else type(error).__name__
    logger.error(f"error: {reason}")
    return {"error": "the server failed; its console says why"}, 500
