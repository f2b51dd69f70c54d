import signal

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and several tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def small_screen_batches():
    """The screen pads every batch to one size, and most tests have only a few sentences."""
    from selectivedp.detect.surprisal import ROWS

    ROWS["cpu"] = 4
