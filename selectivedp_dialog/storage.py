"""A bot's folder: a plain transformers folder, with bot.json and a folder for each trained part."""

from dataclasses import asdict, dataclass
from pathlib import Path

from selectivedp import InputError, PrivacyReport
from selectivedp.detect import is_built_in
from selectivedp.versioned import read_json, write_json

FORMAT_VERSION = 2
FILE_NAME = "bot.json"
UNFINISHED = "unfinished-bot"  # holds the checkpoints until the bot is saved


@dataclass(frozen=True)
class Settings:
    """`detector` is None for one of the user's own.

    `holdout` and `seed` made training's split of a corpus of so many `units`. Training read
    it with `unit_column` and `secret_columns`, and so does whatever the bot learns later.
    """

    detector: str | None = "default"
    public_phrases: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()
    holdout: float = 0.0
    seed: int = 0
    units: int = 0
    unit_column: str | None = None
    secret_columns: tuple[str, ...] = ()

    def save(self, folder: Path) -> None:
        write_json(folder / FILE_NAME, FORMAT_VERSION, asdict(self))

    @classmethod
    def load(cls, folder: Path) -> "Settings":
        """A folder that holds just a model gets the detector and the columns of its report."""
        path = folder / FILE_NAME
        if not path.is_file():
            if (folder / "parts").is_dir():
                raise InputError(f"{folder} has a bot's parts, but no {FILE_NAME}; copy it whole")
            report = PrivacyReport.find(folder)
            if report is None:
                return cls()
            return cls(
                detector="default" if report.detector == "none" else storable_name(report.detector),
                unit_column=report.unit_column,
                secret_columns=report.columns.secrets if report.columns else (),
            )
        fields = read_json(path, FORMAT_VERSION, oldest=1)
        fields.setdefault("secret_columns", ())  # format 1 had no columns
        try:
            for name in ("public_phrases", "parts", "secret_columns"):
                fields[name] = tuple(fields[name])
            return cls(**fields)
        except (KeyError, TypeError):
            raise InputError(f"{path} is damaged: a field is missing, unknown or wrong") from None


def storable_name(detector: object) -> str | None:
    """A built-in detector's name, which alone may be acted on when a folder gives it."""
    return detector if isinstance(detector, str) and is_built_in(detector) else None
