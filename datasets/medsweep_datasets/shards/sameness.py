"""Whether two sets of shards were prepared from the same raw data, perhaps with other flags or after a correction."""

from collections.abc import Iterable

from medsweep_datasets.shards.manifest import Manifest

_USERS_SOURCES = ("table", "scans")  # whose ids may be any hospital's, such as 1 to 300


def is_same_data(earlier: Manifest, new: Manifest) -> bool:
    """True if most of the earlier patients are in the new shards. The name says nothing, since it has a default."""
    if _origin(earlier) != _origin(new):
        return False
    if earlier.settings.get("unit") == "series":  # drawn from a published image set, which has no patients
        return True
    known = {fingerprint for own in new.fingerprints.values() for fingerprint in own}
    if _most(not known.isdisjoint(own) for own in earlier.fingerprints.values()):
        return True
    # Older shards have no fingerprints, and a correction to a whole column changes them all.
    ids = _ids(new)
    if not _most(patient in ids for patient in _ids(earlier)):
        return False
    return earlier.settings.get("source") not in _USERS_SOURCES or _have_same_measurements(earlier, new)


def _origin(manifest: Manifest) -> tuple[object, ...]:
    return manifest.kind, manifest.settings.get("source"), manifest.name.endswith("-simulated")


def _ids(manifest: Manifest) -> set[str]:
    return {patient for patients in manifest.splits.values() for patient in patients}


def _have_same_measurements(earlier: Manifest, new: Manifest) -> bool:
    """Only then would they share a shard, or most variables' fitted means and deviations."""
    if {shard.sha256 for shard in earlier.shards} & {shard.sha256 for shard in new.shards}:
        return True
    known = set(_scalings(earlier))
    return _most(scaling in known for scaling in _scalings(new))


def _scalings(manifest: Manifest) -> list[tuple[float, float]]:
    pairs = zip(manifest.scaling.get("mean", []), manifest.scaling.get("std", []), strict=True)
    return [(mean, std) for mean, std in pairs if std != 1]  # 1 is given, not fitted


def _most(answers: Iterable[bool]) -> bool:
    return sum(1 if answer else -1 for answer in answers) > 0
