"""Gradient-based decoding: a reply's logits are pulled towards a story and a persona."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from selectivedp import UnsupportedModelError
from selectivedp.models import Choice, Output, autocast, for_inference, generate
from selectivedp_dialog.pipeline.encoders import Classifier
from selectivedp_dialog.pipeline.generator import Generator
from selectivedp_dialog.pipeline.prefix import Prefix

_STORY_STEP, _PERSONA_STEP = 10.0, 6.0  # of a backward pass, at a weight of 1
_NOISE_FLOOR = 1.5  # deviations of the persona's gradient
_REPEATING = 5.0
_TOP_K = 40


@dataclass
class Pabst:
    """`lambda_d` weighs the story's cross-entropy, and `lambda_c` the persona's entailment.

    `gamma` is the generator's share of the logits in a forward pass.
    """

    generator: Generator
    nli: Classifier
    lambda_d: float = 1.0
    lambda_c: float = 1.0
    gamma: float = 0.7
    iterations: int = 5

    def decode(self, prefix: Prefix, persona: str, story: str, seed: int) -> Iterator[list[int]]:
        """The generator's own reply, then the reply after each backward and forward pass.

        All are drawn with the same noise, so only the logits tell them apart.
        """
        length = min(self.generator.max_tokens, self.generator.max_length - prefix.length)
        stream = torch.Generator(prefix.log_probs.device).manual_seed(seed)
        noise = prefix.log_probs.new_empty(length, len(prefix.log_probs))
        noise = -noise.exponential_(generator=stream).log()
        target = self.generator.tokens(story)[:length] if story else []
        tokens, logits = self._forward(prefix, None, noise)
        yield self._ended(tokens)
        for _ in range(self.iterations):
            logits = logits - self.lambda_d * _STORY_STEP * _story_gradient(logits, target)
            if self.lambda_c:
                ended = self._ended(tokens)
                slope = self.persona_gradient(logits[: len(ended)], ended, persona)
                logits[: len(ended)] -= self.lambda_c * _PERSONA_STEP * slope
            tokens, logits = self._forward(prefix, logits, noise)
            yield self._ended(tokens)

    def merits(self, prefix: Prefix, replies: list[list[int]], persona: str) -> Tensor:
        """To choose among passes: a token's mean log probability, plus the persona's entailment.

        A reply that repeats itself is likely for that alone, and pays for it.
        """
        fluency = prefix.score(replies).sum(1).cpu() / torch.tensor(list(map(len, replies)))
        texts = [self.generator.written(tokens).text for tokens in replies]
        entailed = self.nli.log_chances("entailment", texts, [persona] * len(texts))
        repeated = [1 - len(set(pairwise(each))) / max(len(each) - 1, 1) for each in replies]
        return (
            fluency
            - _REPEATING * torch.tensor(repeated)
            + self.lambda_c * torch.tensor(entailed).exp()
        )

    def persona_gradient(self, logits: Tensor, tokens: list[int], persona: str) -> Tensor:
        """Of -log P(the reply entails the persona), by each token's chance at each place.

        That is the natural gradient for logits, whose own vanishes at an unlikely token. The NLI
        model reads a mixture of embeddings, halfway to the persona's, since at an unrelated reply
        its gradient is mostly noise. The result is what stands out, in standard deviations.
        """
        tokenizer, model, table = self.nli.tokenizer, self._judge, self._embeddings
        chances, ids = (logits / self.generator.temperature).softmax(-1).topk(_TOP_K)
        reply = ((chances[:, None] @ table[ids])[:, 0] + 3 * table[tokens]) / 4
        frame = tokenizer("x", persona, truncation=True, max_length=self.nli.max_length)
        around = model.get_input_embeddings()(torch.tensor(frame.input_ids, device=model.device))
        soft = reply.lerp(around[[each == 1 for each in frame.sequence_ids()]].mean(0), 0.5)
        with torch.enable_grad(), autocast(model.device):
            inputs = torch.cat([around[:1], soft.requires_grad_(), around[2:]])
            verdict = model(inputs_embeds=inputs[None]).logits[0].float().log_softmax(-1)
            entailed = verdict[self.nli.labels.index("entailment")]
            [slope] = torch.autograd.grad(-entailed, soft)
        slope = slope @ table.T
        slope = (slope - slope.mean(1, keepdim=True)) / slope.std(1, keepdim=True).clamp_min(1e-12)
        return (slope + _NOISE_FLOOR).clamp_max(0) * (1 - entailed.detach().exp())

    def _forward(
        self, prefix: Prefix, pulled: Tensor | None, noise: Tensor
    ) -> tuple[list[int], Tensor]:
        """A token for each row of `noise`, and the logits from which each was drawn."""
        generator, mixed = self.generator, []

        def choose(output: Output, place: int) -> Choice:
            own = output.logits[0, -1].log_softmax(-1, torch.float32)
            logits = own if pulled is None else torch.lerp(pulled[place], own, self.gamma)
            mixed.append(logits)
            allowed = logits.index_fill(0, generator.banned, -torch.inf)
            if place == 0:
                allowed = allowed.index_fill(0, generator.stops, -torch.inf)
            best, ids = allowed.topk(_TOP_K)
            token = ids[(best / generator.temperature + noise[place, ids]).argmax()]
            return Choice([int(token)], ends=[False])  # the next pass needs logits at every place

        [tokens] = generate(prefix.branches(1, len(noise)), prefix.output, choose, len(noise))
        return tokens, torch.stack(mixed)

    def _ended(self, tokens: list[int]) -> list[int]:
        stops = set(self.generator.stops.tolist())
        return tokens[: next((n for n, token in enumerate(tokens, 1) if token in stops), None)]

    @cached_property
    def _judge(self) -> Any:
        return for_inference(self.nli.model, differentiable=True)

    @cached_property
    def _embeddings(self) -> Tensor:
        """The NLI model's embedding of each of the generator's tokens, matched by spelling."""
        known, tokenizer = self.nli.tokenizer.get_vocab(), self.generator.tokenizer
        names = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
        names += [None] * (
            self.generator.model.get_output_embeddings().weight.shape[0] - len(names)
        )
        spelled = [name and name.replace("▁", "Ġ") for name in names]
        if sum(name in known for name in spelled) < len(names) / 10:
            raise UnsupportedModelError("the generator and the NLI model share too few tokens")
        ids = [known.get(name, self.nli.tokenizer.unk_token_id) for name in spelled]
        return self._judge.get_input_embeddings().weight[ids].float()


def _story_gradient(logits: Tensor, target: list[int]) -> Tensor:
    """Of the cross-entropy of the story's tokens, place by place."""
    gradient = torch.zeros_like(logits)
    gradient[: len(target)] = logits[: len(target)].softmax(-1)
    gradient[range(len(target)), target] -= 1
    return gradient
