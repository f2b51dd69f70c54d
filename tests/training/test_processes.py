"""Two processes under torchrun do what one does."""

import os
import subprocess
import sys
from pathlib import Path

import oracle
import pytest
import tiny
import torch
from scipy import stats
from training import two_processes
from transformers import AutoModelForCausalLM

from selectivedp import PrivacyReport
from selectivedp.simulate import support_chats
from selectivedp.training.ledger_store import read_ledger


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("processes")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, Path(tiny.__file__).parents[:2]))
    }
    command = [*launch, *local, two_processes.__file__, folder]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return folder, *(torch.load(folder / f"{rank}.pt") for rank in (0, 1))


def test_they_give_the_one_process_gradient_with_the_stated_noise(run):
    _, first, second = run
    whole = oracle.clipped_sum(tiny.gpt2().double(), two_processes.UNITS, 0.5)
    oracle.assert_close(first["clean"], {name: grad / 5 for name, grad in whole.items()}, 1e-9)
    oracle.assert_close(first["noised"], second["noised"], 0)
    noise = torch.cat([(first["noised"][k] - first["clean"][k]).flatten() for k in whole]) * 5
    for part in (noise, *noise.tensor_split(2)):
        assert 1e-7 < stats.chi2.cdf((part / 1.5).square().sum(), len(part)) < 1 - 1e-7


def test_a_noise_free_run_ends_where_one_process_does(run):
    weights, metrics = two_processes.train(0, support_chats(25), **two_processes.NOISE_FREE)
    for seen in run[1:]:
        torch.testing.assert_close(seen["noise-free"][0], weights)
        assert seen["noise-free"][1] == pytest.approx(metrics)


def test_units_are_split_between_them_under_one_ledger(run):
    folder, first, second = run
    assert torch.equal(first["private"][0], second["private"][0])
    for (mine, divisor), (yours, _) in zip(first["batches"], second["batches"], strict=True):
        assert (len(mine), len(yours), len({*mine, *yours}), divisor) == (10, 10, 20, 20)
    [phase] = PrivacyReport.load(folder / "out").phases
    assert read_ledger(folder / "out").entries == (phase,)
    assert phase.steps == len(first["batches"]) == 4


def test_data_in_another_order_on_one_of_them_is_refused(run):
    assert all("in the same order" in seen["shuffled"] for seen in run[1:])


def test_a_method_from_outside_is_stopped_by_a_signal_to_one_and_resumed_on_both(run):
    """The noised phase's rate is too small to matter, so the weights can be compared."""
    weights, _ = two_processes.train(0, support_chats(25), **two_processes.OWN)
    for seen in run[1:]:
        assert seen["stopped"] == 143
        torch.testing.assert_close(seen["own method"][0], weights)
    report = PrivacyReport.load(run[0] / "own")
    assert [phase.name for phase in report.phases] == ["warm-up", "smoothed"]
    assert (report.lost_steps, round(report.epsilon.detected, 1)) == (0, 3.0)


def test_a_sharded_model_gives_the_same_clipped_sum_however_the_units_fall(run):
    expected = oracle.clipped_sum(tiny.gpt2().double(), two_processes.UNITS, 0.5)
    for seen in run[1:]:
        oracle.assert_close(seen["sharded"]["sum"], expected, 1e-9)
        oracle.assert_close(seen["sharded"]["of one"], expected, 1e-9)


@pytest.mark.parametrize("kind", two_processes.SHARDED)
def test_a_sharded_run_resumes_and_ends_where_one_process_does(run, kind):
    folder, first, second = run
    logits, _, metrics = two_processes.train_llama(kind)
    saved = AutoModelForCausalLM.from_pretrained(folder / kind)
    for found in (first["sharded"][kind][0], saved(torch.tensor([[3, 9, 700]])).logits):
        torch.testing.assert_close(found, logits, atol=1e-4, rtol=1e-3)
    for seen in (first, second):
        assert seen["sharded"][kind][1] <= 0.6
        assert seen["sharded"][kind][2] == pytest.approx(metrics, rel=1e-4)
    shards = first["sharded"][f"{kind} files"]
    assert shards == ["shard-0-0-3.safetensors", "shard-1-0-3.safetensors"]
