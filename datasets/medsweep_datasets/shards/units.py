"""What a data set's splits and intervals count."""

from medsweep_datasets.shards.manifest import Manifest


def unit_of(manifest: Manifest) -> str:
    """The word for the ids in `manifest.splits`: "stays" where nothing says which stays are one patient's."""
    if "unit" in manifest.settings:
        return manifest.settings["unit"]
    stays = sum(counts.get("stays", 0) for counts in manifest.counts.values())
    is_linked = manifest.layout.get("columns", {}).get("patient") or stays != sum(map(len, manifest.splits.values()))
    return "patients" if is_linked else "stays"
