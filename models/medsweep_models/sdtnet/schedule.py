def triangular_rate(step: int, peak: float, cycle_steps: int) -> float:
    """From a tenth of the peak up to it and down again, so that each cycle ends low."""
    return peak * (0.1 + 0.9 * (1 - abs(1 - 2 * (step % cycle_steps) / cycle_steps)))


def ema_decay(step: int, limit: float) -> float:
    """Small at first, so that the average soon forgets the random start."""
    return min(limit, (1 + step) / (10 + step))
