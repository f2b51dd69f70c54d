"""A pretended GPU, to find misplaced tensors where there is none.

Tensors stay on the CPU, but those that were sent to "cuda" say that they are there. So the code
under test takes its CUDA branches, and mixing devices raises as it would on a GPU. The pretence
stops within a backward pass, so blocks cannot be checkpointed under it.
"""

import contextlib
import sys
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

HAS_GPU = torch.cuda.is_available()
CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
_PROPERTIES = {Tensor.device: CUDA, Tensor.is_cuda: True, Tensor.is_cpu: False}
_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "_foreach_copy_"}
_ANSWERS = {
    "is_bf16_supported": True,
    **dict.fromkeys(("memory_allocated", "memory_reserved", "current_device"), 0),
    **dict.fromkeys(("get_rng_state", "set_rng_state", "synchronize", "empty_cache"), None),
    "is_current_stream_capturing": False,
    "mem_get_info": (1 << 30, 1 << 30),
}


def _tensors(value):
    if isinstance(value, Tensor):
        return [value]
    return [t for each in value for t in _tensors(each)] if isinstance(value, list | tuple) else []


def _is_on_gpu(tensor):
    return tensor.layout == torch.strided and hasattr(tensor.untyped_storage(), "on_gpu")


def _marked(output):
    for tensor in _tensors(output):
        if tensor.layout == torch.strided and not tensor.is_meta:
            tensor.untyped_storage().on_gpu = True
    return output


def _moved(tensor, *args, **kwargs):
    """`Tensor.to`."""
    copies = kwargs.pop("copy", False)
    device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
    goes = _is_on_gpu(tensor) if device is None else device.type == "cuda"
    if args and isinstance(args[0], Tensor):
        goes = _is_on_gpu(args[0])
    place = CPU if goes else device
    output = tensor.to(place, dtype, copy=copies or goes != _is_on_gpu(tensor))
    return _marked(output) if goes else output


class _Functions(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        if name == "__get__":
            is_faked = func.__self__ in _PROPERTIES and _is_on_gpu(args[0])
            return _PROPERTIES[func.__self__] if is_faked else func(*args)
        if name in ("to", "cpu", "type_as"):
            return _moved(*args, *[CPU] * (name == "cpu"), **kwargs)
        given = _tensors([args, list(kwargs.values())])
        on_gpu = any(map(_is_on_gpu, given))
        if name in ("__getitem__", "__setitem__") and _is_on_gpu(args[0]):
            given = _tensors(args[2:])  # indices may be on the CPU
        is_mixed = on_gpu and any(each.dim() and not _is_on_gpu(each) for each in given)
        if name in _MAY_MIX:
            return func(*args, **kwargs)
        if is_mixed or (on_gpu and name in ("numpy", "__array__")):
            raise RuntimeError(f"{name} needs tensors on one device")
        if kwargs.get("device") is not None:
            on_gpu = torch.device(kwargs["device"]).type == "cuda"
            kwargs["device"] = CPU if on_gpu else kwargs["device"]
        generator = kwargs.get("generator")
        if generator is not None and on_gpu != getattr(generator, "on_gpu", False):
            raise RuntimeError(f"{name} got a generator for another device")
        if wide := kwargs.pop("out_dtype", None):
            args = [each.to(wide) for each in args]
        if name in ("tensor", "as_tensor") and on_gpu:
            return _marked(func(*args, **kwargs).clone())
        output = func(*args, **kwargs)
        return _marked(output) if on_gpu else output


class _Backward(TorchDispatchMode):
    """Function modes are off during a backward pass, so all that it makes is marked here."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            return _marked(func(*args, **kwargs or {}))


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.on_gpu = torch.device(device).type == "cuda"
        return generator

    def __init__(self, device="cpu"):
        pass


def _is_available():
    """Only to this library, since others remember the answer."""
    return sys._getframe(1).f_globals["__name__"].startswith("selectivedp")


def _autocast(self, device_type, *args, real=torch.autocast.__init__, **kwargs):
    real(self, "cpu", *args, **kwargs)


def _backward(outputs, *args, real=torch.autograd._engine_run_backward, **kwargs):
    with _Backward() if any(map(_is_on_gpu, outputs)) else contextlib.nullcontext():
        return real(outputs, *args, **kwargs)


@contextlib.contextmanager
def fake_cuda():
    patch = mock.patch.object
    with contextlib.ExitStack() as stack:
        for name, answer in _ANSWERS.items():
            stack.enter_context(patch(torch.cuda, name, lambda *_, answer=answer, **__: answer))
        stack.enter_context(patch(torch.cuda, "is_available", _is_available))
        stack.enter_context(patch(torch, "Generator", _Generator))
        stack.enter_context(patch(torch.autocast, "__init__", _autocast))
        stack.enter_context(patch(torch.autograd, "_engine_run_backward", _backward))
        stack.enter_context(patch(torch.backends.cuda, "preferred_blas_library"))
        stack.enter_context(patch(torch.backends.cudnn, "is_acceptable", return_value=False))
        stack.enter_context(_Functions())
        yield CUDA
