"""Which of a data set's patients trained a registered model, or helped to choose it."""

import pandas as pd

from medsweep.export.loading import LoadedModel
from medsweep.storage.layout import storage_root
from medsweep.storage.manifests import SEEN_SPLITS, load_manifest
from medsweep_datasets.raw.export import to_spreadsheet_csv
from medsweep_datasets.shards.manifest import Manifest, Scored, Split, splits_in
from medsweep_datasets.shards.overlap import have_two_sources, share_numbering, shared_patients
from medsweep_datasets.shards.units import unit_of


def find_overlap(model: LoadedModel, manifest: Manifest, split: Scored) -> tuple[set[str], str]:
    """Their ids, and a sentence for the user. The ids are listed in the storage, since output may end up in a log."""
    swept = manifest if manifest.digest == model.data_digest else load_manifest(model.data_digest)
    earlier = [found for digest in model.earlier_data if (found := load_manifest(digest))]
    if swept is None or len(earlier) < len(model.earlier_data):
        return set(), (
            f"Overlap was NOT checked: {storage_root()} is not the storage of this model's sweep. "
            "If the two data sets may share patients, set MEDSWEEP_STORAGE to that one."
        )
    unit = unit_of(manifest)
    sources: list[tuple[str, Manifest, list[Split]]] = [(seen, swept, [seen]) for seen in SEEN_SPLITS]
    sources += [("earlier sweep", one, [*SEEN_SPLITS]) for one in earlier]
    shared = [
        (id, seen_in)
        for seen_in, source, splits in sources
        for own in splits_in(split)
        for id in shared_patients(source, splits, manifest, own)
    ]
    if not shared:
        return set(), _none_found(swept, manifest, split, unit)
    table = pd.DataFrame(shared, columns=["patient", "seen_in"]).drop_duplicates("patient")
    trained = int((table["seen_in"] == "train").sum())
    name = f"overlaps/{swept.digest[:8]}-{manifest.digest[:8]}-{split}.csv"
    storage_root().write(name, to_spreadsheet_csv(table).encode())
    return set(table["patient"]), (
        f"OVERLAP: of these {len(_ids(manifest, split)):,} {unit}, {trained:,} trained the model and "
        f"{len(table) - trained:,} helped to choose it. Their ids are in {storage_root()}/{name}."
    )


def _ids(manifest: Manifest, split: Scored) -> list[str]:
    return [id for own in splits_in(split) for id in manifest.splits[own]]


def _none_found(swept: Manifest, manifest: Manifest, split: Scored, unit: str) -> str:
    if swept is manifest:
        return f"No overlap: this is the model's own data set, and none of these {unit} trained or chose it."
    by_ids = share_numbering(swept, manifest)
    if lacking := [one for one in (swept, manifest) if not one.fingerprints]:
        return (
            f"Overlap was NOT checked by content{', and no id is shared' * by_ids}: the shards of {lacking[0].name} "
            f"({lacking[0].digest[:8]}) record no fingerprints. Prepare them again, and evaluate on them once."
        )
    none = f"No overlap: by their {'ids and ' * by_ids}content, none of these {unit} trained or chose the model."
    alike = {id for seen in SEEN_SPLITS for id in swept.splits[seen]}.intersection(_ids(manifest, split))
    if not alike or have_two_sources(swept, manifest):
        return none
    return (
        f"{none} {len(alike):,} have the id of one who did, and are taken for other people. If they are the same, "
        f"prepare both data sets with one --name."
    )
