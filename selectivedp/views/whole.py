"""The views that show a unit whole: original, redacted or screened."""

from collections.abc import Sequence

from selectivedp.encoding import ClassEncoder, Targets
from selectivedp.errors import InputError
from selectivedp.records import Computed, Unit
from selectivedp.redact import masked_share
from selectivedp.views.base import View
from selectivedp.views.batches import Batches
from selectivedp.views.material import Material, Reach

_MOST_HIDDEN = 0.2  # of a classified text, a span counting as one word


class Original(View):
    """The text as it is. With `targets`, only those stretches of a record have loss."""

    sees = "original"

    def __init__(self, targets: Targets | None = None) -> None:
        self._targets = targets

    def prepare(self, material: Material, reach: Reach) -> Batches:
        return material.original(material.units, self._targets)


class Redacted(View):
    """The text with its detected secrets replaced. What the detector missed is still there."""

    sees = "redacted"

    def prepare(self, material: Material, reach: Reach) -> Batches:
        if not material.fills(reach):
            return material.replaced_anew(material.units)
        return material.replaced(reach.of(material.redacted(material.units)), reach)


class Screened(View):
    """Redacted text in which whatever else may be a secret is replaced too.

    The `relaxed` screen leaves most of what one unit alone holds, so it is for cross-fitting. It
    counts across units, which a noised phase cannot allow.
    """

    sees = "screened"

    def __init__(self, relaxed: bool = False) -> None:
        self._relaxed = relaxed

    def prepare(self, material: Material, reach: Reach) -> Batches:
        if self._relaxed and reach.noised:
            raise InputError("the relaxed screen counts across units, so it suits no noised phase")
        screen = material.relaxed if self._relaxed else material.screened
        screened = screen(reach.of(material.redacted(material.units)))
        return material.replaced(_legible(screened, material), reach)


class UserScreened(View):
    """The subset that the user has checked, with its detected secrets replaced."""

    sees = "screened"

    def size(self, units: int, subset_units: int) -> int:
        return subset_units

    def prepare(self, material: Material, reach: Reach) -> Batches:
        redacted = reach.of(material.redacted(material.subset))
        return material.replaced(_legible(redacted, material), reach)


def _legible(units: Sequence[Unit], material: Material) -> Sequence[Unit]:
    """For a classifier, leave out texts of which so much is hidden that the evidence is too."""
    if not isinstance(material.encoder, ClassEncoder):
        return units

    def legible(index: int) -> Unit:
        return [record for record in units[index] if masked_share([record]) <= _MOST_HIDDEN]

    return Computed(len(units), legible)
