"""A record's content: its text or chat messages, and the spans that come with it."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from selectivedp.errors import InputError
from selectivedp.records.json_text import within_scalars
from selectivedp.records.messages import Said, turns_of
from selectivedp.records.names import label_of
from selectivedp.records.record import Record
from selectivedp.records.roles import OWN_ROLES, TOOL_CALL, TOOLS, USUAL_ROLES
from selectivedp.records.rows import parse_json, plain
from selectivedp.records.text_files import SURROGATE
from selectivedp.records.turns import Turn
from selectivedp.spans import Span, merge_spans

MAX_RECORD_CHARACTERS = 20_000_000


def parse_text(content: Any, place: str) -> Record:
    """Plain text. A missing one is empty: the row still counts, so that positions hold."""
    if content is None:
        return Record("")
    if not isinstance(content, str):
        kind = type(content).__name__
        raise InputError(f"{place}: expected text or a list of messages, found {kind}")
    # Half of an emoji, as exports that cut texts short leave it, crashes tokenizers.
    return Record(content if content.isascii() else SURROGATE.sub("\ufffd", content))


def checked_record(record: Record, place: str) -> Record:
    """A record that a caller made, with its spans in order, as replacing them needs."""
    text = parse_text(record.text, place).text
    spans = parse_spans(record.spans, len(text), place)
    return add_spans(replace(record, text=text, spans=()), spans)


def check_size(record: Record, place: str) -> Record:
    """Refuse a record that is likelier a whole corpus than one privacy unit's text."""
    if len(record.text) > MAX_RECORD_CHARACTERS:
        raise InputError(
            f"{place}: over the limit of {MAX_RECORD_CHARACTERS:,} characters for a record; "
            "split it into rows that share a unit column"
        )
    return record


def parse_chat(messages: Sequence[Any], place: str) -> Record:
    """Messages in any form that `turns_of` reads, perhaps with `spans` within their content."""
    turns, sayings = [], []
    for number, message in enumerate(messages, 1):
        where = f"{place}, message {number}"
        own = turns_of(message, where)
        for said in own:
            content = parse_text(said.text, where)
            if said.is_content or len(own) == 1:
                spans = parse_spans(message.get("spans"), len(content.text), where)
                content = add_spans(content, spans)
            turns.append((parse_text(said.role, where), content))
        sayings += own
    return _with_answers(join_turns(turns), sayings)


def _with_answers(chat: Record, sayings: Sequence[Said]) -> Record:
    """Tie each result that comes out of order to its call, since ids are not kept."""
    turns, waiting, calls = list(chat.turns), dict[str, int](), 0
    for index, said in enumerate(sayings):
        calls += said.role == TOOL_CALL
        if said.call_id is None:
            continue
        if said.role == TOOL_CALL:
            waiting[str(said.call_id)] = calls
        elif (number := waiting.pop(str(said.call_id), 0)) > min(waiting.values(), default=calls):
            turns[index] = turns[index]._replace(answers=number)
    return replace(chat, turns=tuple(turns)) if calls else chat


def with_row_spans(record: Record, content: Any, cell: Any, place: str) -> Record:
    """Add the `spans` of a whole row, whose text or messages were given as `content`."""
    spans = parse_spans(cell, len(record.text), place)
    roles = (str(message.get("role")) for message in (content if record.turns else ()))
    if spans and any(
        role != role.strip() and role.strip().lower() in USUAL_ROLES for role in roles
    ):
        raise InputError(
            f"{place}: spaces around a role leave it unclear where the row's spans stand; "
            "remove them"
        )
    return add_spans(record, spans)


def join_turns(messages: Iterable[tuple[Record, Record]]) -> Record:
    """Join messages into one chat, whose text has a line "role: content" for each.

    Args:
        messages: The role and the content of each message. The spans of both are carried over.

    Examples:
        >>> content = Record("I am Ann", spans=(Span(5, 8, "PERSON"),))
        >>> chat = join_turns([(Record("user"), content), (Record("assistant"), Record("Hello"))])
        >>> print(chat.text)
        user: I am Ann
        assistant: Hello
        >>> chat.spans
        (Span(start=11, end=14, label='PERSON'),)
    """
    lines, turns, offset = [], [], 0
    spans: list[Span] = []
    for role, content in messages:
        start = offset + len(role.text) + 2
        lines.append(f"{role.text}: {content.text}")
        turns.append(Turn(role.text, start, start + len(content.text)))
        spans += shift_spans(role.spans, offset) + shift_spans(content.spans, start)
        offset = turns[-1].end + 1
    return add_spans(Record("\n".join(lines), turns=tuple(turns)), spans)


def split_turns(chat: Record) -> Iterator[tuple[Record, Record]]:
    """Yield the role and the content of each message, with their spans; `join_turns` reversed."""

    def part(start: int, end: int) -> Record:
        first, last = (bisect_right(chat.spans, at, key=lambda s: s.end) for at in (start, end))
        return Record(chat.text[start:end], spans=shift_spans(chat.spans[first:last], -start))

    return ((part(*turn.role_range()), part(turn.start, turn.end)) for turn in chat.turns)


def with_tags(record: Record) -> Record:
    """Return the record as a model reads it: each `Turn.tag` in brackets before its message."""
    if not any(turn.tag for turn in record.turns):
        return record

    def tagged(tag: str, content: Record) -> Record:
        before = f"[{tag}] " if tag else ""
        return Record(before + content.text, spans=shift_spans(content.spans, len(before)))

    pairs = zip(record.turns, split_turns(record), strict=True)
    untagged = replace(record, turns=tuple(turn._replace(tag="") for turn in record.turns))
    return with_turns(untagged, ((role, tagged(turn.tag, text)) for turn, (role, text) in pairs))


def with_turns(chat: Record, messages: Iterable[tuple[Record, Record]]) -> Record:
    """The chat with another role and content for each turn, and all else as it was."""
    joined = join_turns(messages)
    pairs = zip(joined.turns, chat.turns, strict=True)
    turns = tuple(old._replace(role=new.role, start=new.start, end=new.end) for new, old in pairs)
    return replace(chat, text=joined.text, spans=joined.spans, turns=turns)


def shift_spans(spans: Iterable[Span], by: int) -> tuple[Span, ...]:
    """Move spans `by` characters to the right, or to the left if it is negative."""
    return tuple(Span(start + by, end + by, label) for start, end, label in spans)


def parse_spans(cell: Any, length: int, place: str) -> list[Span]:
    """Spans of a text of this length: objects or [start, end, label] lists, perhaps as JSON."""
    items = enumerate(_span_items(cell, place), 1)
    return [_parse_span(item, length, f"{place}, span {number}") for number, item in items]


def spans_by_column(cell: Any, columns: Sequence[str], place: str) -> list[list[Any]]:
    """A row's unparsed spans, for each text column. Among several, a span must name its own."""
    labels = list(map(label_of, columns))
    parts: list[list[Any]] = [[] for _ in columns]
    for number, item in enumerate(_span_items(cell, place), 1):
        column = item.get("column") if isinstance(item, Mapping) else None
        if isinstance(column, str) and label_of(column) in labels:
            parts[labels.index(label_of(column))].append(item)
        elif isinstance(column, str):
            raise InputError(f"{place}, span {number}: its 'column' is not a --text-column")
        elif len(columns) > 1:
            raise InputError(f"{place}, span {number}: among several texts, it needs a 'column'")
        else:
            parts[0].append(item)
    return parts


def _span_items(cell: Any, place: str) -> Sequence[Any]:
    cell = plain(cell)
    if isinstance(cell, str):
        cell = parse_json(cell, f"{place}, spans") if cell.strip() else None
    if cell is None:
        return []
    if not isinstance(cell, list | tuple):
        raise InputError(f"{place}: 'spans' must be a list")
    return cell


def _parse_span(item: Any, length: int, place: str) -> Span:
    item = plain(item)
    if isinstance(item, Mapping):
        item = item.get("start"), item.get("end"), item.get("label")
    if not isinstance(item, list | tuple) or len(item) not in (2, 3):
        raise InputError(f"{place}: expected 'start', 'end' and 'label'")
    start, end, label, *_ = *map(plain, item), None
    if not all(type(offset) in (int, float) and offset % 1 == 0 for offset in (start, end)):
        raise InputError(f"{place}: 'start' and 'end' must be whole numbers")
    if not 0 <= start < end <= length:
        raise InputError(f"{place}: empty or outside the text; offsets count code points from 0")
    if not isinstance(label, str | None):
        raise InputError(f"{place}: the label must be text")
    return Span(int(start), int(end), label or "SECRET")


def add_spans(record: Record, spans: Sequence[Span]) -> Record:
    """Return a copy of a record with more secrets marked.

    Spans that overlap are merged. In a chat they are then cut to the messages' contents, and to
    roles that may be a speaker's name, so that replacing them leaves the chat's structure intact.
    Likewise they are cut to the strings and numbers of any JSON in the text, of which they cover
    only a part.

    Args:
        record: The record, whose own spans are kept.
        spans: More spans, in any order. They are not checked against the text's length.

    Examples:
        >>> record = Record("Ask Ann Lee", spans=(Span(4, 7, "PERSON"),))
        >>> add_spans(record, [Span(6, 11, "NAME")]).spans
        (Span(start=4, end=11, label='PERSON'),)
    """
    if not spans:
        return record
    forms = {turn.start for turn in record.turns if turn.kind in (TOOL_CALL, TOOLS)}
    merged = within_scalars(record.text, merge_spans([*record.spans, *spans]), forms)
    if record.turns:
        merged = [part for span in merged for part in _within_turns(span, record.turns)]
    return replace(record, spans=tuple(merged))


def _within_turns(span: Span, turns: Sequence[Turn]) -> Iterable[Span]:
    index = bisect_right(turns, span.start, key=lambda turn: turn.end)
    while index < len(turns) and (turn := turns[index]).role_range()[0] < span.end:
        roles = [] if turn.role in OWN_ROLES else [turn.role_range()]
        for start, end in [*roles, (turn.start, turn.end)]:
            if (start := max(span.start, start)) < (end := min(span.end, end)):
                yield Span(start, end, span.label)
        index += 1
