"""What a run guarantees: privacy.json, the model card, and the same in plain words."""

from selectivedp.report.privacy import PrivacyReport

__all__ = ["PrivacyReport"]
