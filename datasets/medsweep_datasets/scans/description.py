"""The dataset.json of nnU-Net, in either version, and of the Medical Segmentation Decathlon."""

import json
import re
from dataclasses import dataclass, field

from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.files import RawFile

DESCRIPTION_FILE = "dataset.json"


@dataclass(frozen=True)
class Description:
    path: str = ""
    names: dict[int, str] = field(default_factory=dict)  # of the labels, if it gives each one
    channels: int = 1

    @classmethod
    def of(cls, file: RawFile) -> "Description":
        try:
            fields = json.loads(file.content)
            labels, channels = fields.get("labels", {}), len(fields.get("channel_names", fields.get("modality", [0])))
            if all(key.isdigit() for key in labels):
                labels = {name: key for key, name in labels.items()}
            has_regions = any(isinstance(label, list) for label in labels.values())
            names = {} if has_regions else {int(label): str(name) for name, label in labels.items()}
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(f"{file.path} is not JSON with labels as nnU-Net lists them ({error}).") from None
        if "ignore" in labels:
            raise InputError(
                f"{file.path} has the label ignore, and masks that cover only part of a scan are not read."
            )
        return cls(file.path, names, channels)

    def class_names(self, labels: list[int]) -> list[str]:
        """In the letters that MLflow allows in a metric's name."""
        words = (re.findall(r"[a-z0-9]+", self.names.get(label, "").lower()) for label in labels[1:])
        names = ["_".join(own)[:60] for own in words]
        numbered = zip(labels[1:], names, strict=True)
        return ["background", *(name if name and names.count(name) == 1 else f"label_{n}" for n, name in numbered)]
