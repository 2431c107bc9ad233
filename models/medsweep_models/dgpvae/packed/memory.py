"""How much of a device's memory a slot takes, so that a worker admits no more trials than fit."""

from medsweep_models.dgpvae.config import Config
from medsweep_models.icu.windows import STEPS_AT_ONCE, TrainingWindows

_COPIES_OF_WEIGHTS = 10  # with the moments, the gradient, Adam's temporaries and a resize's second stack
_ROWS_OF_A_CHANNEL = 32  # the posterior's temporaries, beside its T rows of G


def slot_bytes(shared: Config, windows: TrainingWindows, latents: int, weights: int) -> int:
    """A bound for the plain and the fused step, and for scoring, which cannot use a CUDA graph's memory."""
    series = windows.variables * (1 + shared.sees_mask)
    patch = series * shared.conv_width + windows.static_width * shared.sees_static
    widths = (*shared.encoder_widths, *shared.decoder_widths)
    training = 2 * patch + sum(widths) + 3 * max(widths) + 8 * series + (windows.window + _ROWS_OF_A_CHANNEL) * latents
    scoring = 2 * max(widths) + 4 * (latents + windows.variables)
    cells = training * windows.window * shared.batch_size + scoring * STEPS_AT_ONCE[windows.device.type]
    return 4 * (cells + _COPIES_OF_WEIGHTS * weights + latents * windows.window**2)
