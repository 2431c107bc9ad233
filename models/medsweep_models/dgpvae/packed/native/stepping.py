"""A stack's step as one call of the compiled library."""

from ctypes import byref, c_int64
from itertools import accumulate

import torch
from torch import Tensor

from medsweep_models.dgpvae.model import time_padding
from medsweep_models.dgpvae.packed.native.arguments import MOST_LAYERS, Model, Place, Slots, Windows, address, array
from medsweep_models.dgpvae.packed.native.library import library
from medsweep_models.dgpvae.packed.stack import Stack
from medsweep_models.metrics.linear_probe import SHARPNESS
from medsweep_models.training.stacked_adam import BETAS, EPSILON


class NativeStep:
    """Trains every slot in place, as `Stack.step` does. It keeps alive all that the library has pointers to."""

    def __init__(self, stack: Stack) -> None:
        self._stack, self._library, windows = stack, library(), stack.windows
        values, observed = windows.tables
        self._tables = [
            *(rows.long().contiguous() for rows in (windows.starts, windows.owners)),
            values.float().contiguous(),
            observed.bool().contiguous(),
            *(table.float().contiguous() for table in (windows.static_table, windows.label_table)),
        ]
        has_step_labels = bool(windows.outcome and windows.outcome.per_step)
        self._windows = Windows(len(windows.starts), has_step_labels, *map(Tensor.data_ptr, self._tables))
        self._model, self._slots = _model_of(stack), Slots(stack.slots, *map(Tensor.data_ptr, stack.tensors))
        self._memory = torch.zeros(self._library.step_bytes(byref(self._model)), dtype=torch.uint8)

    def __call__(self) -> Tensor:
        terms = torch.empty(len(self._stack.terms), self._stack.slots, dtype=torch.float32)
        pointers = address(self._memory), address(terms)
        self._library.step(byref(self._model), byref(self._windows), byref(self._slots), *pointers)
        return terms


def _model_of(stack: Stack) -> Model:
    config, windows, shapes = stack.shared, stack.windows, stack.layout(stack.latents).shapes
    starts = dict(zip(shapes, accumulate((shape.numel() for shape in shapes.values()), initial=0), strict=False))

    def place(layer: str) -> Place:
        return Place(starts.get(f"{layer}.weight", 0), starts.get(f"{layer}.bias", 0))

    def dense(network: str, widths: tuple[int, ...]) -> list[Place]:
        return [place(f"{network}.dense.{number}") for number in range(len(widths))]

    series = shapes["encoder.conv.weight"][1]
    static = windows.static_width if "encoder.static.weight" in shapes else 0
    encoder = [series * config.conv_width + static + 1, *config.encoder_widths, 3 * stack.latents]
    decoder = [stack.latents, *config.decoder_widths, windows.variables]
    if max(len(encoder), len(decoder)) - 1 > MOST_LAYERS:
        raise ValueError(f"the compiled step takes up to {MOST_LAYERS} layers")
    return Model(
        is_bfloat16=stack.dtype == torch.bfloat16,
        batch=config.batch_size,
        window=windows.window,
        variables=windows.variables,
        latents=stack.latents,
        conv_channels=config.conv_channels,
        conv_width=config.conv_width,
        steps_back=time_padding(config)[0],
        series=series,
        static_inputs=static,
        skips_unobserved=config.skip_unobserved,
        has_head="outcome_head.weight" in shapes,
        is_binary=bool(windows.outcome and windows.outcome.kind == "binary"),
        sharpness=SHARPNESS,
        first_decay=BETAS[0],
        second_decay=BETAS[1],
        epsilon=EPSILON,
        encoder_layers=len(encoder) - 1,
        decoder_layers=len(decoder) - 1,
        encoder_widths=array(c_int64, encoder),
        decoder_widths=array(c_int64, decoder),
        encoder_dense=array(Place, dense("encoder", config.encoder_widths)),
        decoder_dense=array(Place, [*dense("decoder", config.decoder_widths), place("decoder.output")]),
        conv=place("encoder.conv"),
        of_static=place("encoder.static"),
        mean=place("encoder.mean"),
        bands=place("encoder.bands"),
        head=place("outcome_head"),
        parameters=stack.changed_by_training[0].shape[1],
    )
