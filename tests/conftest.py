import gc
import signal

import pytest
import tiny
from hypothesis import settings

from selectivedp.detect.screen import Screen
from selectivedp.detect.surprisal import ROWS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and several tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="module", autouse=True)
def quick_garbage_collection():
    """The libraries hold millions of objects, which each full collection would go through."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def small_screen_batches():
    """The screen pads every batch to one size, and most tests have only a few sentences."""
    ROWS["cpu"] = 4


@pytest.fixture(scope="module")
def tiny_screen(tmp_path_factory):
    """A tiny model screens and fills for distilgpt2, in modules that do not test what is hidden."""
    folder = str(tiny.save_language_model(tmp_path_factory.mktemp("screen"), n_positions=256))
    screen = Screen(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("selectivedp.detect.registry._screen", lambda _: screen)
        patch.setattr("selectivedp.views.public_model.SCREEN_MODEL", folder)
        yield
