"""A bot's folder: a plain transformers folder, with bot.json and a folder for each trained part."""

from dataclasses import asdict, dataclass
from pathlib import Path

from selectivedp import InputError
from selectivedp.versioned import read_json, write_json

FORMAT_VERSION = 1
FILE_NAME = "bot.json"


@dataclass(frozen=True)
class Settings:
    """`detector` is None for one of the user's own.

    `holdout` and `seed` made training's split of a corpus of so many `units`.
    """

    detector: str | None = "default"
    public_phrases: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()
    holdout: float = 0.0
    seed: int = 0
    units: int = 0

    def save(self, folder: Path) -> None:
        write_json(folder / FILE_NAME, FORMAT_VERSION, asdict(self))

    @classmethod
    def load(cls, folder: Path) -> "Settings":
        """The defaults, for a folder that holds just a model."""
        path = folder / FILE_NAME
        if not path.is_file():
            return cls()
        fields = read_json(path, FORMAT_VERSION)
        try:
            fields |= {key: tuple(fields[key]) for key in ("public_phrases", "parts")}
            return cls(**fields)
        except (KeyError, TypeError):
            raise InputError(f"{path} is damaged: a field is missing, unknown or wrong") from None


def storable_name(detector: object) -> str | None:
    """A built-in detector's name. One with a colon can read a file or import code."""
    return detector if isinstance(detector, str) and ":" not in detector else None
