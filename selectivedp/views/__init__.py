"""What a phase sees of each unit: its original text, or text with secrets taken out."""

from selectivedp.views.base import Given, View
from selectivedp.views.batches import Batches, Encoded
from selectivedp.views.material import Material, Reach
from selectivedp.views.public_model import PublicModel, screened_records
from selectivedp.views.routed import Routed
from selectivedp.views.segments import Segmented
from selectivedp.views.whole import Original, Redacted, Screened, UserScreened

__all__ = [
    "Batches",
    "Encoded",
    "Given",
    "Material",
    "Original",
    "PublicModel",
    "Reach",
    "Redacted",
    "Routed",
    "Screened",
    "Segmented",
    "UserScreened",
    "View",
    "screened_records",
]
