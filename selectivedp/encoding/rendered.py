"""Texts that a chat template has rendered already."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from selectivedp.encoding.marks import broken

_TAG = re.compile(r"<[^<>]+>|\[[^\[\]]+\]")


class _Use(NamedTuple):
    """Whether a special token has no text between itself and the last one, and the next."""

    opens: bool
    closes: bool


class Rendered:
    """Tells a rendered chat from other text, and the template's special tokens in it from others.

    Args:
        examples: Chats that the template rendered.
        reply_header: What it writes between a user's message and a reply.
        special: Finds special tokens' names.
        bos: The start token's name, which may or may not have been added to a text.
        eos: Likewise the end token's.
    """

    def __init__(
        self,
        examples: Sequence[str],
        reply_header: str,
        special: re.Pattern[str],
        bos: str,
        eos: str,
    ) -> None:
        self._special, self._header, self._bos, self._eos = special, reply_header, bos, eos
        texts = [*examples, *(example.removeprefix(bos) for example in examples)]
        self._openings = tuple({tag[0] for text in texts if (tag := _TAG.match(text))})
        self._uses: dict[str, _Use] = {}
        for token, use in (pair for example in examples for pair in self._tokens(example)):
            old = self._uses.get(token[0], use)
            self._uses[token[0]] = _Use(old.opens and use.opens, old.closes and use.closes)

    def is_chat(self, text: str) -> bool:
        """Whether it begins as the template's chats do, and has a reply."""
        begins = any(
            each.startswith(self._openings) for each in (text, text.removeprefix(self._bos))
        )
        return begins and bool(self._header) and self._header in text

    def guarded(self, text: str) -> str:
        """With a break in each special token that stands where the template never puts it."""
        end = len(text.rstrip())
        stray = {
            token.start()
            for token, use in self._tokens(text)
            if not self._fits(token[0], use)
            and (token[0], token.start()) != (self._bos, 0)
            and (token[0], token.end()) != (self._eos, end)
        }
        return self._special.sub(lambda t: broken(t) if t.start() in stray else t[0], text)

    def _fits(self, name: str, use: _Use) -> bool:
        usual = self._uses.get(name)
        return usual is not None and use.opens >= usual.opens and use.closes >= usual.closes

    def _tokens(self, text: str) -> Iterator[tuple[re.Match[str], _Use]]:
        is_blank = [not gap.strip() for gap in self._special.split(text)]
        for index, token in enumerate(self._special.finditer(text)):
            yield token, _Use(is_blank[index], is_blank[index + 1])
