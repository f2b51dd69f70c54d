"""LSTM and GRU language models, built in or the user's own, as transformers models."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import GenerationMixin, PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutput

from selectivedp.engine.calls import logits_in
from selectivedp.errors import InputError, UnsupportedModelError
from selectivedp.files import StrPath
from selectivedp.versioned import check_format

FORMAT_VERSION = 1
CELLS = {"lstm": nn.LSTM, "gru": nn.GRU}
_CONTEXT = 512  # tokens that generation reads


class RecurrentConfig(PreTrainedConfig):
    """`cell` is None for the user's own network. The other fields are `RecurrentLM.new`'s."""

    model_type = "selectivedp-recurrent"


class RecurrentLM(PreTrainedModel, GenerationMixin):
    """An LSTM or GRU language model that generates, saves and loads as a transformers model does.

    Make one with `new`, load one with `from_pretrained`, or wrap a module of your own. The config,
    which holds the privacy ledger, is kept on that module, so wrapping it again loses nothing.

    Args:
        network: A module with an `nn.Embedding` and stock `nn.LSTM` or `nn.GRU` layers. It takes
            token ids (batch, time) and returns logits (batch, time, vocabulary), alone or first
            in a tuple.

    Examples:
        >>> import tempfile
        >>> model = RecurrentLM.new("gru", vocab_size=10, hidden_size=4)
        >>> ids = torch.tensor([[1, 2, 3]])
        >>> model.generate(ids, max_new_tokens=2).shape
        torch.Size([1, 5])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save_pretrained(folder)
        ...     loaded = RecurrentLM.from_pretrained(folder)
        >>> torch.allclose(loaded(ids).logits, model(ids).logits)
        True
    """

    config_class = RecurrentConfig

    def __init__(self, network: nn.Module) -> None:
        if not is_recurrent(network) or not _layers(network, nn.Embedding):
            raise UnsupportedModelError(
                f"{type(network).__name__} is neither a transformers model nor a module with an "
                "nn.Embedding and an nn.LSTM or nn.GRU"
            )
        size = _layers(network, nn.Embedding)[0].num_embeddings
        facts = {"format_version": FORMAT_VERSION, "cell": None, "vocab_size": size}
        fresh = RecurrentConfig.from_dict(facts)
        super().__init__(vars(network).setdefault("selectivedp_config", fresh))
        self.post_init()  # before the network is attached, whose weights it must not touch
        self.network = network

    @classmethod
    def new(
        cls,
        cell: str,
        vocab_size: int,
        hidden_size: int = 256,
        num_layers: int = 1,
        tie_embeddings: bool = True,
    ) -> "RecurrentLM":
        """Make an untrained model.

        Args:
            cell: "lstm" or "gru".
            vocab_size: The number of tokens in the tokenizer.
            hidden_size: The width of the embeddings and of each recurrent layer.
            num_layers: The number of recurrent layers.
            tie_embeddings: Whether the output layer shares the embeddings' weights.
        """
        if cell not in CELLS:
            raise InputError(f"a recurrent model is {' or '.join(CELLS)}, not {cell!r}")
        sizes = {"hidden_size": hidden_size, "num_layers": num_layers}
        model = cls(_Network(CELLS[cell], vocab_size, hidden_size, num_layers, tie_embeddings))
        model.config.update({"cell": cell, "tie_embeddings": tie_embeddings, **sizes})
        return model

    @classmethod
    def from_pretrained(  # type: ignore[override]
        cls, folder: StrPath, network: nn.Module | None = None
    ) -> "RecurrentLM":
        """Load a saved model, with its privacy ledger, in evaluation mode.

        Args:
            folder: A local folder that `save_pretrained` or a trainer wrote.
            network: A module to load the weights into. It is needed if they are of your own module.
        """
        saved = read_config(folder)
        if saved is None:
            raise InputError(f"{folder} holds no recurrent model")
        check_format(saved, FORMAT_VERSION, f"the model in {folder}")
        if network is None and saved.get("cell") is None:
            raise InputError(
                f"{folder} holds weights of your own module; load it in Python, with "
                "RecurrentLM.from_pretrained(folder, network=...)"
            )
        try:
            names = ("cell", "vocab_size", "hidden_size", "num_layers", "tie_embeddings")
            model = cls.new(*(saved[name] for name in names)) if network is None else cls(network)
            model.network.load_state_dict(load_file(Path(folder, "model.safetensors")))
        except (KeyError, RuntimeError, SafetensorError) as error:
            reason = " ".join(str(error).split())[:200]
            raise InputError(f"cannot load the model in {folder}: {reason}") from None
        model.config.update(saved)
        model.config.name_or_path = str(folder)
        model.generation_config.eos_token_id = saved.get("eos_token_id")
        return model.eval()

    def save_pretrained(self, folder: StrPath) -> None:  # type: ignore[override]
        """Write config.json, and the network's `state_dict` as model.safetensors."""
        self.config.save_pretrained(folder)
        weights = self.network.state_dict()  # copied, since tied and cuDNN weights share memory
        copies = {
            name: tensor.to("cpu", copy=True).contiguous() for name, tensor in weights.items()
        }
        save_file(copies, Path(folder, "model.safetensors"))

    def get_input_embeddings(self) -> nn.Module:
        return _layers(self.network, nn.Embedding)[0]

    def get_output_embeddings(self) -> None:
        return None

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        memory: dict[str, Any] | None = None,
        **_: Any,
    ) -> CausalLMOutput:
        """Compute the logits of each position's next token.

        Args:
            input_ids: Token ids (batch, time).
            attention_mask: 0 at padding, which may be on either side.
            labels: As `input_ids`, with -100 where nothing is to be predicted. With them, the
                output has the mean cross-entropy as its `loss`.
            memory: Where `generate` keeps the recurrent state between tokens. Leave it out.
        """
        if memory is not None and isinstance(self.network, _Network):
            logits = self.network.next_logits(input_ids, memory)
        elif attention_mask is None or bool(attention_mask[:, 0].all()):
            logits = logits_in(self.network(input_ids), self.network)
        else:  # read each row from its first real token
            time, late = input_ids.shape[1], attention_mask.argmax(1, keepdim=True)
            places = torch.arange(time, device=input_ids.device)
            logits = self(input_ids.gather(1, (places + late) % time)).logits
            logits = logits.take_along_dim(((places - late) % time)[..., None], 1)
        loss: Any = None
        if labels is not None:
            loss = nn.functional.cross_entropy(logits[:, :-1].mT, labels[:, 1:])
        return CausalLMOutput(loss=loss, logits=logits)

    def prepare_inputs_for_generation(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, memory: Any = None, **_: Any
    ) -> dict[str, Any]:
        """Choose what `forward` reads for the next token; `generate` calls this.

        A built-in network with no padding carries its state in `memory`. In any other case the
        last 512 tokens are read again.
        """
        if isinstance(self.network, _Network) and (attention_mask is None or attention_mask.all()):
            return {"input_ids": input_ids, "memory": memory}
        mask = None if attention_mask is None else attention_mask[:, -_CONTEXT:]
        return {"input_ids": input_ids[:, -_CONTEXT:], "attention_mask": mask}

    def generate(self, *args: Any, **options: Any) -> Any:
        """Generate tokens, with the arguments of transformers' own `generate`."""
        return super().generate(*args, **(options | {"use_cache": False, "memory": {}}))


class _Network(nn.Module):
    def __init__(self, cell: type, vocabulary: int, width: int, layers: int, tied: bool) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, width)
        self.recurrent = cell(width, width, layers, batch_first=True)
        self.output = nn.Linear(width, vocabulary)
        nn.init.normal_(self.embedding.weight, std=0.1)
        nn.init.zeros_(self.output.bias)
        if tied:
            self.output.weight = self.embedding.weight

    def forward(self, ids: Tensor) -> Tensor:
        return self.output(self.recurrent(self.embedding(ids))[0])

    def next_logits(self, ids: Tensor, memory: dict[str, Any]) -> Tensor:
        """At the last token. If the others are those of the last call, they are not read again."""
        follows = "ids" in memory and memory["ids"].equal(ids[:, :-1])
        new, state = (ids[:, -1:], memory["state"]) if follows else (ids, None)
        hidden, state = self.recurrent(self.embedding(new), state)
        memory.update(ids=ids, state=state)
        return self.output(hidden[:, -1:])


def is_recurrent(model: nn.Module) -> bool:
    return bool(_layers(model, nn.LSTM | nn.GRU))


def read_config(folder: StrPath) -> dict[str, Any] | None:
    """The config of the recurrent model in a folder; None for anything else."""
    try:
        saved = json.loads(Path(folder, "config.json").read_bytes())
    except (OSError, ValueError):
        return None
    ours = isinstance(saved, dict) and saved.get("model_type") == RecurrentConfig.model_type
    return saved if ours else None


def _layers(model: nn.Module, kind: Any) -> list[Any]:
    return [module for module in model.modules() if isinstance(module, kind)]
