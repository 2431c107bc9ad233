"""Makes a `Pretrained` of a registered model, for the data of a new sweep."""

from dataclasses import replace

from torch import Tensor

from medsweep_datasets import InputError, Shards
from medsweep_datasets.registered import RegisteredModel
from medsweep_datasets.scans.stacks import view_of
from medsweep_datasets.shards.manifest import OWN_DATA
from medsweep_models.pretrained.icu import on_stays
from medsweep_models.pretrained.sources import source_of_ours
from medsweep_models.protocols.pretrained import Pretrained
from medsweep_models.segmentation.patients import require_scans


def pretrained_for(
    data: Shards, model: RegisteredModel, uri: str, weights: dict[str, Tensor], source: str | None
) -> Pretrained:
    """`source` is the one that a user's model stores. Raises InputError for shards that the model would misread."""
    settings = {name: value for name, value in model.settings.items() if name != "head"}
    bare = Pretrained(uri, model.config, settings, weights, source or source_of_ours(model, weights))
    if model.kind == "arrays" or data.manifest.kind == OWN_DATA:
        return replace(bare, notes=["Its inputs must be scaled and laid out as its own training examples were."])
    if model.kind == "icu-series":
        return on_stays(bare, model, data)
    if model.kind == "scans":
        _require_the_same_view(model, data)
    return bare


def _require_the_same_view(model: RegisteredModel, data: Shards) -> None:
    """Shards keep no training scan as it was, so their slices cannot be made again."""
    require_scans(data)
    ours, name = view_of(data), data.manifest.name
    theirs = type(ours)(**model.settings["view"])
    if (ours.scaling, ours.clipped_percent) != (theirs.scaling, theirs.clipped_percent):
        raise InputError(
            f"The pretrained model scales intensities in another way than {name} does. Prepare both data sets with "
            "this release and the same --grid, and sweep that model again."
        )
    if abs(ours.pixel_mm - theirs.pixel_mm) > 0.01 * theirs.pixel_mm:
        raise InputError(
            f"The pretrained model takes pixels of {theirs.pixel_mm:g} mm, and {name} has {ours.pixel_mm:g} mm. "
            f"Prepare it again with `medsweep prepare scans --pixel-mm {theirs.pixel_mm:g}`."
        )
