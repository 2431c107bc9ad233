"""The structures of `arguments.h`."""

from collections.abc import Sequence
from ctypes import POINTER, Array, Structure, c_double, c_int64, c_void_p
from typing import Any

from torch import Tensor

MOST_LAYERS = 16


def address(tensor: Tensor) -> c_void_p:
    return c_void_p(tensor.data_ptr())


def array(kind: Any, items: Sequence[object]) -> Array:
    return (kind * len(items))(*items)


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Place(Structure):
    _fields_ = _fields(c_int64, "weight bias")


class Model(Structure):
    _fields_ = (
        *_fields(c_int64, "is_bfloat16 batch window variables latents"),
        *_fields(c_int64, "conv_channels conv_width steps_back series static_inputs"),
        *_fields(c_int64, "skips_unobserved has_head is_binary"),
        *_fields(c_double, "sharpness first_decay second_decay epsilon"),
        *_fields(c_int64, "encoder_layers decoder_layers"),
        *_fields(POINTER(c_int64), "encoder_widths decoder_widths"),
        *_fields(POINTER(Place), "encoder_dense decoder_dense"),
        *_fields(Place, "conv of_static mean bands head"),
        *_fields(c_int64, "parameters"),
    )


class Windows(Structure):
    _fields_ = (
        *_fields(c_int64, "count has_step_labels"),
        *_fields(c_void_p, "first_rows owners values observed static_rows labels"),
    )


class Slots(Structure):
    _fields_ = (
        *_fields(c_int64, "count"),
        *_fields(c_void_p, "weights first_moments second_moments steps seeds"),
        *_fields(c_void_p, "betas is_signed rates clips outcome_weights channel_masks whitenings log_dets"),
    )


class Encoder(Structure):
    _fields_ = (*_fields(c_int64, "series taps layers"), *_fields(POINTER(c_int64), "widths"))
