"""The privacy report of a trained model."""

from pathlib import Path

from selectivedp.accounting import Guarantee
from selectivedp.files import StrPath, write_text
from selectivedp.report import wording
from selectivedp.report.card import model_card


class PrivacyReport(Guarantee):
    """What training guarantees. `str(report)` says it in plain words.

    Its fields are those of `selectivedp.accounting.Guarantee`.
    """

    @classmethod
    def of(cls, guarantee: Guarantee) -> "PrivacyReport":
        """The report of a guarantee."""
        return cls(**vars(guarantee))

    def save(self, folder: StrPath) -> None:
        """Write privacy.json and the model card, README.md."""
        super().save(folder)
        write_text(Path(folder, "README.md"), model_card(self))

    def __str__(self) -> str:
        return wording.plain_text(self)
