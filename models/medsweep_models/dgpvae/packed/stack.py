"""A fixed number of slots at a fixed latent size: the tensors, and one training step for all of them."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from medsweep_models.autoencoding.model import Encode
from medsweep_models.dgpvae.config import Config
from medsweep_models.dgpvae.model import causal_filters
from medsweep_models.dgpvae.packed import memory, networks, recurrence
from medsweep_models.dgpvae.packed.layout import KINDS, Layout
from medsweep_models.dgpvae.packed.operations import PLAIN, Operations
from medsweep_models.dgpvae.prior import prior_covariance
from medsweep_models.icu.windows import TrainingWindows
from medsweep_models.protocols.trial import State

# Vector instructions round a row's ragged end differently, which would make results depend on the slot.
_ROW_ALIGNMENT = 64


class Newcomer(NamedTuple):
    """A trial that waits on the CPU for a slot."""

    config: Config
    seed: int
    steps: int
    rows: Tensor  # its weights and, unless they are zero, Adam's moments
    prior: recurrence.Prior


class Stack:
    """A smaller model sits in the corner of its slot. The rest is zero, and masked, so it stays zero."""

    def __init__(self, shared: Config, windows: TrainingWindows, slots: int, latents: int, dtype: torch.dtype) -> None:
        self.slots, self.latents = slots, latents
        self.shared, self.windows, self.dtype = shared, windows, dtype
        self._shapes = self.layout(latents).shapes
        self._has_head = "outcome_head.weight" in self._shapes
        self.terms = ("nll", "kl", *["outcome_nll"] * self._has_head, "loss", "gradient_norm")

        def zeros(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(slots, *shape, dtype=dtype, device=windows.device)

        self._sizes = [shape.numel() for shape in self._shapes.values()]
        self._sizes.append(-sum(self._sizes) % _ROW_ALIGNMENT)
        self._rows = {name: zeros(sum(self._sizes)) for name in KINDS}
        self._steps, self._seeds = zeros(dtype=torch.int64), zeros(dtype=torch.int64)
        self._betas, self._rates, self._clips, self._signed = (zeros(), zeros(), zeros(), zeros(dtype=torch.bool))
        self._outcome_weights, self._channel_mask = zeros(), zeros(latents)
        self._shares_of_batch = (zeros() + 1) / shared.batch_size
        self._prior = recurrence.Prior(zeros(latents, windows.window, windows.window), zeros(latents))

    @property
    def changed_by_training(self) -> list[Tensor]:
        return [*self._rows.values(), self._steps]

    @property
    def tensors(self) -> list[Tensor]:
        """All that it holds, in the order of the compiled step's `Slots`."""
        return [*self._rows.values(), *self._settings, self._channel_mask, *self._prior]

    def slot_bytes(self, latents: int) -> int:
        """The device memory that each slot would take at this latent size."""
        weights = sum(shape.numel() for shape in self.layout(latents).shapes.values())
        return memory.slot_bytes(self.shared, self.windows, latents, weights)

    def layout(self, latents: int) -> Layout:
        windows = self.windows
        return Layout(self.shared, latents, windows.variables, windows.static_width, windows.outcome)

    def untrained_pair(self) -> "Stack":
        """Two slots of this shape, with new models: one that fills its slot, and one with the other posterior."""
        pair = Stack(self.shared, self.windows, 2, self.latents, self.dtype)
        whole = replace(self.shared, latent_dim=self.latents, length_scales=(2.5,))
        narrow = replace(self.shared, latent_dim=(self.latents + 1) // 2, length_scales=(5.0,), posterior="signed")
        for slot, config in enumerate([whole, narrow]):
            pair.put(slot, config, slot, None)
        return pair

    def newcomer(self, config: Config, seed: int, state: State | None) -> Newcomer:
        """Ready for any stack of these shared settings. With no state, it has the readable model's initial weights."""
        layout = self.layout(config.latent_dim)
        prior = recurrence.Prior.of(prior_covariance(config, self.windows.window))
        if state is None:
            return Newcomer(config, seed, 0, layout.initial_weights(seed)[None], prior)
        return Newcomer(config, seed, int(state["steps"]), layout.rows_of(state), prior)

    def put(self, slot: int, config: Config, seed: int, state: State | None) -> None:
        self.seat(slot, self.newcomer(config, seed, state))

    def seat(self, slot: int, newcomer: Newcomer) -> None:
        """In place, so that a captured CUDA graph trains the newcomer."""
        config, places = newcomer.config, self._places(newcomer.config.latent_dim)
        for tensor in (*self._rows.values(), self._channel_mask, *self._prior):
            tensor[slot] = 0
        for rows, own in zip(self._rows.values(), newcomer.rows.to(places.device), strict=False):
            rows[slot].scatter_(0, places, own)
        self._steps[slot], self._seeds[slot] = newcomer.steps, newcomer.seed
        self._betas[slot], self._signed[slot] = config.beta, config.posterior == "signed"
        self._rates[slot], self._clips[slot] = config.learning_rate, config.gradient_clip
        self._outcome_weights[slot] = config.outcome_weight
        self._channel_mask[slot, : config.latent_dim] = 1
        for stacked, own in zip(self._prior, newcomer.prior, strict=True):
            stacked[slot, : config.latent_dim].copy_(own)

    def resized(self, slots: int, latents: int, kept: list[int]) -> "Stack":
        """A new stack, whose first slots hold the trials of the kept ones. Nothing leaves the device."""
        new, count = Stack(self.shared, self.windows, slots, latents, self.dtype), len(kept)
        if not kept:
            return new
        sources, common = torch.tensor(kept, device=self.windows.device), min(latents, self.latents)
        for target, source in zip(new._rows.values(), self._rows.values(), strict=True):
            if latents == self.latents:
                torch.index_select(source, 0, sources, out=target[:count])
            else:
                target[:count, new._places(common)] = source[sources[:, None], self._places(common)]
        for target, source in zip(new._settings, self._settings, strict=True):
            target[:count] = source[sources]
        for target, source in zip((new._channel_mask, *new._prior), (self._channel_mask, *self._prior), strict=True):
            target[:count, :common] = source[sources, :common]
        return new

    def state(self, slot: int, config: Config) -> State:
        """On the CPU, where one tensor arrives sooner than its many parts."""
        places = self._places(config.latent_dim)
        own_rows = torch.empty(len(KINDS), len(places), device=places.device)
        for rows, own in zip(self._rows.values(), own_rows, strict=True):
            torch.index_select(rows[slot], 0, places, out=own)
        return self.layout(config.latent_dim).state_of(own_rows.cpu(), int(self._steps[slot]))

    def step(self, operations: Operations = PLAIN) -> Tensor:
        """Trains every slot for one step, and returns (terms, K)."""
        weights = {
            name: weight.detach().requires_grad_() for name, weight in self._named(self._rows["weights"]).items()
        }
        summed_nll, *others = sums = self._losses(weights, operations)
        # Each slot's losses reach only its own weights, so even a NaN spoils no neighbour.
        factors = [self._shares_of_batch, self._betas, *[self._outcome_weights] * self._has_head]
        parts = torch.autograd.grad(sums, list(weights.values()), factors)
        settings = sum(self._sizes), self._steps.add_(1), self._rates, self._clips
        gradient, norms, scales = operations.joined_gradient(parts, *settings)
        operations.adam_update(*self._rows.values(), gradient, scales)
        with torch.no_grad():
            loss = nll = summed_nll / self.shared.batch_size
            for factor, term in zip(factors[1:], others, strict=True):
                loss = loss + factor * term
            return torch.stack([nll, *others, loss, norms])

    def encoder(self, slots: list[int], latents: int, build: networks.EncoderBuilder = networks.encoder) -> Encode:
        """The causal encoder in float32, for `step_inputs` that all slots share: (N, T, ...) -> (slots, N, T, Z)."""
        weights = self._named(self._rows["weights"][slots])
        (first, offsets), *body, (weight, bias) = networks.encoder_layers(weights, ("mean",))
        _, series, width = self._shapes["encoder.conv.weight"]
        filters, of_static = first.tensor_split([series * width], dim=2)
        taps = causal_filters(filters.unflatten(2, (-1, width)), self.shared, self.windows.window)
        first = torch.cat([taps.mT.flatten(2), of_static], dim=2)
        layers = [(first, offsets), *body, (weight[:, :latents], bias[:, :latents])]
        return build(layers, series, taps.shape[-1])

    def decode(self, slots: list[int], latents: int, z: Tensor) -> Tensor:
        """The likelihood's mean in float32: (slots, N, T, Z) -> (slots, N, T, D)."""
        (weight, bias), *rest = networks.decoder_layers(self._named(self._rows["weights"][slots]))
        decoded = networks.run([(weight[..., :latents], bias), *rest], z.flatten(1, 2).mT)
        return decoded.mT.unflatten(1, z.shape[1:3])

    def _losses(self, weights: networks.Weights, operations: Operations) -> list[Tensor]:
        """The NLL summed over the batch, the mean KL, and any outcome loss."""
        config = self.shared
        keys = operations.example_keys(self._seeds, self._steps, config.batch_size)
        patches, x, observed = operations.inputs(self.windows, keys, config, self.dtype)
        outputs = operations.network(networks.encoder_layers(weights, ("mean", "bands")), patches)
        noise = operations.standard_normal(keys, self.latents, self.windows.window)
        z, kl = operations.posterior(outputs, noise, self._signed, self._channel_mask, self._prior)
        decoded = operations.network(networks.decoder_layers(weights), z)
        nll = operations.nll(decoded, x, observed if config.skip_unobserved else None)
        if not self._has_head:
            return [nll, kl]
        head, means = networks.layer(weights, "outcome_head"), outputs[:, : self.latents]
        return [nll, kl, operations.head_nll(head, means, self.windows, keys)]

    @property
    def _settings(self) -> list[Tensor]:
        """All that have one number for each slot."""
        return [self._steps, self._seeds, self._betas, self._signed, self._rates, self._clips, self._outcome_weights]

    def _places(self, latents: int) -> Tensor:
        return self.layout(latents).places_in(self.layout(self.latents), self.windows.device)

    def _named(self, rows: Tensor) -> dict[str, Tensor]:
        *pieces, _ = rows.split(self._sizes, dim=1)
        return {
            name: piece.unflatten(1, shape) for (name, shape), piece in zip(self._shapes.items(), pieces, strict=True)
        }
