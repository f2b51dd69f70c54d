from jupyter_client.manager import run_kernel

CELL = """
from selectivedp.progress import progress_bar
import time
with progress_bar("Screening <b>") as show:
    for done in (1, 2, 3):
        show(done, 3)
        time.sleep(0.6)
"""


def test_a_notebook_gets_one_bar_that_is_redrawn():
    outputs = []
    with run_kernel() as client:
        client.execute_interactive(CELL, output_hook=outputs.append, timeout=120)
    shown = [each for each in outputs if "data" in each["content"]]
    assert [each["msg_type"] for each in shown] == ["display_data", "update_display_data"]
    assert shown[-1]["content"]["data"]["text/html"].startswith(
        '<progress value="3" max="3"></progress> Screening &lt;b&gt;: 3/3'
    )
