"""A surveyed folder's patients, and the split that each is in."""

from collections import Counter, defaultdict
from pathlib import Path

from medsweep_datasets.errors import InputError
from medsweep_datasets.scans.names import is_in_test_folder
from medsweep_datasets.scans.patients import patients_of, scans_by_patient
from medsweep_datasets.scans.survey import Survey
from medsweep_datasets.shards.manifest import SPLITS
from medsweep_datasets.shards.splits import joined_by_content, split_patients

SPLIT_SEED = 0


class Cohort:
    def __init__(self, survey: Survey, table: Path | None) -> None:
        scans = list(survey.pairs)
        named = survey.listed_patients or patients_of(scans, survey.copies, table)
        originals = {scan: survey.copies.get(scan, scan) for scan in named}
        patients = joined_by_content(named, {scan: survey.pairs[kept].fingerprints for scan, kept in originals.items()})
        grouped = scans_by_patient(scans, patients)
        self.pairs = {patient: [survey.pairs[scan] for scan in own] for patient, own in grouped.items()}
        self.joined = len({named[scan] for scan in scans}) - len(grouped)  # patients who turned out to be another

        in_test_folder = filter(is_in_test_folder, (*scans, *survey.copies))
        self._held_out = {patients[survey.copies.get(scan, scan)] for scan in in_test_folder}
        self.has_given_test = any(map(is_in_test_folder, survey.masked))
        self.splits = self._split()
        self.left_out = len(self._held_out) - len(self._held_out.intersection(self.splits["test"]))

    def fingerprints(self) -> dict[str, list[str]]:
        """Of every channel, so that --channel leaves them alone. One that patients share, as an atlas, is nobody's."""
        own = defaultdict[str, set[str]](set)
        for patient in (patient for split in SPLITS for patient in self.splits[split]):
            for pair in self.pairs[patient]:
                own[patient] |= pair.fingerprints | pair.other_channels
        holders = Counter(fingerprint for fingerprints in own.values() for fingerprint in fingerprints)
        return {patient: sorted(one for one in own[patient] if holders[one] == 1) for patient in own}

    def _split(self) -> dict[str, list[str]]:
        """Only patients with masks can be scored. Those who train come first, for `label_fraction` to take from."""
        labelled = {patient for patient, own in self.pairs.items() if any(pair.mask for pair in own)}
        free = dict.fromkeys(labelled - self._held_out, 0)
        splits = split_patients(free, SPLIT_SEED)
        if self.has_given_test:
            train, validation = splits["train"] + splits["test"], splits["validation"]
            if len(free) == 2:  # too few for a split in three
                validation = [train.pop()]
            splits = {"train": train, "validation": validation, "test": sorted(labelled & self._held_out)}
        elif len(free) < len(SPLITS):
            raise InputError(
                f"Training, validation and test each need a patient with a mask, and there are {len(free)}"
                + (" with no scan in the test folder." if self._held_out else ".")
            )
        return {**splits, "train": [*splits["train"], *sorted(self.pairs.keys() - labelled - self._held_out)]}
