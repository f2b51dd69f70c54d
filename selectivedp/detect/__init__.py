"""Finding the secrets in text. Models and pattern libraries load when a detector is asked for."""

from selectivedp.detect.base import Detector
from selectivedp.detect.registry import DetectorSpec, get_detector
from selectivedp.detect.stream import detect_records, detect_units
from selectivedp.spans import Span

__all__ = ["Detector", "DetectorSpec", "Span", "detect_records", "detect_units", "get_detector"]
