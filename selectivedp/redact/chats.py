"""Writing a redacted chat into the cells, and the form of messages, that it was read from."""

from collections.abc import Iterator, Sequence
from typing import Any

from selectivedp.records import Record
from selectivedp.records.chat_cells import messages_in
from selectivedp.records.layouts import Part
from selectivedp.records.messages import Path, built_in, role_key, texts_by_path, turns_of
from selectivedp.records.names import label_of
from selectivedp.records.roles import TOOL
from selectivedp.records.rows import Row
from selectivedp.redact.view import mask

_ID_FIELDS = ("id", "tool_call_id", "tool_use_id")
_TYPES = ("function", "text", "input_text", "output_text", "thinking", "tool_use", "tool_result")


class ChatWriter:
    """Writes one chat. No detector reads a message's other fields, so those are blanked.

    Args:
        redacted: The chat with its secrets replaced.
        blanked: Gains the names of the fields that are blanked.
        typed: Whether a value must keep its type, as in Parquet.
    """

    def __init__(self, redacted: Record, blanked: set[str], typed: bool) -> None:
        self._turns, self._text = iter(redacted.turns), redacted.text
        self._blanked, self._typed = blanked, typed
        calls = (call for each in redacted.messages() for call in each.get("tool_calls", ()))
        self._functions = [call["function"]["name"] for call in calls]
        self._new_ids: dict[str, int] = {}

    def cells(self, row: Row, parts: Sequence[Part]) -> Iterator[tuple[int, Any]]:
        """Each part's position and new cell."""
        for part in parts:
            messages, to_cell = messages_in(row, part)
            yield part.at, to_cell([self._message(built_in(each)) for each in messages])

    def _message(self, message: dict[str, Any]) -> dict[str, Any]:
        pairs = [(said, next(self._turns)) for said in turns_of(message, "")]
        written = texts_by_path(message, (self._text[turn.start : turn.end] for _, turn in pairs))
        key = role_key(message) or ""
        hidden_roles = [turn.role for said, turn in pairs if turn.role != said.role]
        written[key,] = hidden_roles[0] if hidden_roles else message[key]
        if pairs[0][1].kind == TOOL and message.get("name") in self._functions:
            written["name",] = message["name"]
        return self._rewritten(message, (), written)

    def _rewritten(self, value: Any, path: Path, written: dict[Path, Any]) -> Any:
        if path in written:
            return _of_same_types(value, written[path]) if self._typed else written[path]
        if not any(other[: len(path)] == path for other in written):
            return self._unread(value, path)
        if isinstance(value, dict):
            return {k: self._rewritten(each, (*path, k), written) for k, each in value.items()}
        joined = {other[: len(path) + 1] for other, text in written.items() if text is ...}
        paths = [(*path, index) for index in range(len(value))]
        return [self._rewritten(value[at[-1]], at, written) for at in paths if at not in joined]

    def _unread(self, value: Any, path: Path) -> Any:
        """Flags such as `weight` stay, and calls' ids are numbered."""
        name = str(path[-1])
        is_in_part = len(path) > 1
        if name in _ID_FIELDS and (is_in_part or name != "id") and value not in (None, ""):
            return self._call_id(value)
        if not value or value == 1 or (name == "type" and value in _TYPES):
            return value
        if is_in_part and name == "index" and isinstance(value, int):
            return value
        self._blanked.add(name)
        return mask(label_of(name)) if isinstance(value, str) and name != "spans" else None

    def _call_id(self, given: Any) -> Any:
        number = self._new_ids.setdefault(str(given), len(self._new_ids) + 1)
        return number if isinstance(given, int) else f"call{number:05}"


def _of_same_types(old: Any, new: Any) -> Any:
    """With null where a mask stands for a number."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: _of_same_types(old.get(key), each) for key, each in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        return list(map(_of_same_types, old, new))
    return new if type(new) is type(old) else None
