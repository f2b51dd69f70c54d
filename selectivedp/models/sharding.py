"""Sharding a model's weights over the processes, with torch's FSDP2.

A sharded model cannot be copied. So a copy of its layers with no weights is kept, from which others
are made.
"""

import copy
from collections.abc import Collection
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from selectivedp.engine.forward import blocks_of
from selectivedp.processes import Processes

_SKELETONS: WeakKeyDictionary[nn.Module, Any] = WeakKeyDictionary()
_SETTINGS = ("config", "generation_config", "peft_config")  # a skeleton shares them


def shard(model: Any, processes: Processes, device: torch.device) -> None:
    """Leave each process its rows of every weight, on its device."""
    from torch.distributed.device_mesh import init_device_mesh

    empty: dict[int, Any] = {
        id(weight): nn.Parameter(torch.empty_like(weight, device="meta"), weight.requires_grad)
        for weight in model.parameters()
    }
    settings = [getattr(model, name, None) for name in _SETTINGS]
    _SKELETONS[model] = copy.deepcopy(model, empty | {id(each): each for each in settings if each})
    _shard(model, init_device_mesh(device.type, (processes.count,)))


def sharded_copy(model: Any, own: Collection[Tensor]) -> Any:
    """A copy of a sharded model that has its `own` weights copied, and shares all the others."""
    weights = {
        weight: nn.Parameter(weight.detach().clone(), weight.requires_grad)
        for weight in model.parameters()
        if weight in own
    }
    other = copy.deepcopy(_SKELETONS[model])
    _shard(other, next(model.parameters()).device_mesh)
    for name, weight in model.named_parameters(remove_duplicate=False):
        layer, _, attribute = name.rpartition(".")
        setattr(other.get_submodule(layer), attribute, weights.get(weight, weight))
    return other


def gathered(model: Any, processes: Processes) -> Any:
    """For the leader, the whole model on the CPU; else the sharded one. All must call it."""
    skeleton, whole = _SKELETONS[model], {}
    for empty, weight in zip(skeleton.parameters(), model.parameters(), strict=True):
        values = weight.detach().full_tensor()
        if processes.leads:
            whole[id(empty)] = nn.Parameter(values.cpu(), weight.requires_grad)
    return copy.deepcopy(skeleton, whole).cpu().eval() if processes.leads else model


def own_part(weight: Any) -> Tensor:
    """The weight or, if it is sharded, a view of this process's rows of it."""
    return weight.detach().to_local() if hasattr(weight, "to_local") else weight


def own_gradient(gradient: Tensor, weight: Any) -> Tensor:
    """What belongs to the `own_part` of a weight, of its whole gradient."""
    if not hasattr(weight, "to_local"):
        return gradient
    from torch.distributed.tensor import distribute_tensor

    mesh, placements = weight.device_mesh, weight.placements
    return distribute_tensor(gradient, mesh, placements, src_data_rank=None).to_local()


def _shard(model: Any, mesh: Any) -> None:
    from torch.distributed.fsdp import fully_shard

    for block in blocks_of(model):
        fully_shard(block, mesh=mesh)
    fully_shard(model, mesh=mesh, reshard_after_forward=False)
    model.set_reshard_after_backward(False, recurse=False)
