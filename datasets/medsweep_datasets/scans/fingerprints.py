"""Short hashes that recognise a volume under any name."""

import hashlib

import numpy as np

_HEX_DIGITS = 16


def fingerprints_of(voxels: np.ndarray) -> set[str]:
    """One for each volume of (X, Y, slices) or (X, Y, slices, frames), but none for a blank one, which is nobody's."""
    volumes = np.moveaxis(voxels.reshape(*voxels.shape[:3], -1), 3, 0)
    return {_fingerprint(volume) for volume in volumes if volume.size and volume.min() != volume.max()}


def _fingerprint(volume: np.ndarray) -> str:
    """Of the sums over each plane, so that it is the same whatever the type, and the axes' order and directions."""
    # Sums of the bits are exact in any order. Adding 0 turns -0 into 0.
    bits = (volume.astype(np.float32, copy=False) + np.float32(0)).view(np.uint32)
    profiles = (bits.sum(plane, dtype=np.uint64).astype("<u8") for plane in ((1, 2), (0, 2), (0, 1)))
    either_way = sorted(min(profile.tobytes(), profile[::-1].tobytes()) for profile in profiles)
    return hashlib.sha256(b"".join(either_way)).hexdigest()[:_HEX_DIGITS]
