"""`networks.encoder` in the compiled library."""

from ctypes import byref, c_int64

import torch
from torch import Tensor

from medsweep_models.autoencoding.model import Encode
from medsweep_models.dgpvae.packed.native.arguments import Encoder, address, array
from medsweep_models.dgpvae.packed.native.library import library
from medsweep_models.dgpvae.packed.networks import Layer


def encoder(layers: list[Layer], series: int, taps: int) -> Encode:
    compiled, widths = library(), [layers[0][0].shape[2], *(weight.shape[1] for weight, _ in layers)]
    shape = Encoder(series, taps, len(layers), array(c_int64, widths))
    rows = torch.cat([part.flatten(1) for layer in layers for part in layer], dim=1)
    memories = torch.zeros(len(rows), compiled.encoder_bytes(byref(shape)), dtype=torch.uint8)
    for memory, weights in zip(memories, rows, strict=True):
        compiled.load_encoder(byref(shape), address(memory), address(weights))

    def encode(stays: Tensor) -> Tensor:
        stays = stays.float().contiguous()
        if stays.shape[2] < max(series, widths[0] - series * taps):
            raise ValueError(f"the encoder takes more than {stays.shape[2]} columns")
        latents, sizes = stays.new_empty(len(rows), *stays.shape[:2], widths[-1]), array(c_int64, stays.shape)
        for memory, own in zip(memories, latents, strict=True):
            compiled.encode(byref(shape), address(memory), address(stays), sizes, address(own))
        return latents

    return encode
