"""Trial seeds. Confirmation has its own stream, so that its seeds are fresh, and all finalists share it."""

import numpy as np


def search_seed(sweep_seed: int, trial_number: int) -> int:
    return _seed(sweep_seed, 0, trial_number)


def confirmation_seed(sweep_seed: int, seed_number: int) -> int:
    return _seed(sweep_seed, 1, seed_number)


def _seed(*entropy: int) -> int:
    return int(np.random.SeedSequence(entropy).generate_state(1)[0] >> 1)
