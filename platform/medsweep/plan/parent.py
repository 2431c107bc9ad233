"""The registered model that a sweep fine-tunes, and whether it has seen the sweep's test patients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from medsweep.storage.layout import storage_root
from medsweep.storage.manifests import SEEN_SPLITS, load_manifest
from medsweep_datasets import InputError, Shards
from medsweep_datasets.shards.manifest import OWN_DATA, SPLITS, Manifest
from medsweep_datasets.shards.overlap import share_numbering, shared_patients
from medsweep_datasets.shards.splits import shuffled
from medsweep_datasets.shards.units import unit_of
from medsweep_models import Pretrained


@dataclass(frozen=True)
class Parent:
    uri: str  # of its version, or "" if it has none
    digest: str  # of its weights and preprocessing
    data_seen: Sequence[str]  # the digests of the data sets that trained or chose it
    for_data: Callable[[Shards], Pretrained]

    @property
    def name(self) -> str:
        """As the sweep's identity holds it."""
        return f"{self.uri or 'an unregistered model'} ({self.digest[:8]})"


def require_unseen_test(parent: Parent, data: Manifest) -> str:
    """Returns a sentence on what was checked."""
    swept, unit = [load_manifest(digest) for digest in parent.data_seen], unit_of(data)
    known = [_comparable(one, data) for one in swept if one]
    seen = {id for one in known for split in SPLITS for id in shared_patients(one, SEEN_SPLITS, data, split)}
    if leaked := len(seen.intersection(data.splits["test"])):
        raise InputError(
            f"{parent.name} trained on or was chosen by {leaked:,} of the {len(data.splits['test']):,} test {unit} of "
            f"{data.name}, so fine-tuning it would flatter the test score. {_remedy(data, seen, parent)}"
        )
    if not swept or len(known) < len(swept):
        return f"Its {unit} were NOT checked against this test split, since it is from another storage."
    if not all(share_numbering(one, data) or (one.fingerprints and data.fingerprints) for one in known):
        return f"Its {unit} were NOT checked against this test split, since the two data sets have no fingerprints."
    return f"None of these test {unit} trained or chose it."


def _comparable(swept: Manifest, data: Manifest) -> Manifest:
    """Data without shards has only ids to compare, so there an id is taken to mean one patient whatever the source."""
    if OWN_DATA not in (swept.kind, data.kind) or "-simulated" in swept.name + data.name:
        return swept
    return replace(swept, settings={**swept.settings, "source": data.settings.get("source")}, fingerprints={})


def _remedy(data: Manifest, seen: set[str], parent: Parent) -> str:
    if data.kind == OWN_DATA:
        return "Test on others. If they are other people with the same ids, give yours a prefix."
    unseen = [
        id for split in ("test", "train", "validation") for id in shuffled(data.splits[split], 0) if id not in seen
    ]
    if not (unseen and (columns := data.layout.get("columns"))):
        return "Test on others."
    import pandas as pd

    splits: dict[str, str] = {
        id: "train" if split == "test" else split for split in SPLITS for id in data.splits[split]
    }
    splits |= dict.fromkeys(unseen[: len(data.splits["test"])], "test")
    name = f"overlaps/{parent.digest[:8]}-{data.digest[:8]}-split.csv"
    table = pd.DataFrame({columns["patient"] or columns["stay"]: [*splits], "split": [*splits.values()]})
    storage_root().write(name, table.to_csv(index=False).encode())
    return f"To test on those whom it has not seen, prepare the data again with --split-file {storage_root()}/{name}"
