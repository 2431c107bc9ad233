"""What a release computes from its stored files. `make.py` runs this under the release, and the tests import it.

python record.py arrays SHARDS
python record.py losses SHARDS SWEEP_FOLDER STATUS_FILE
"""

import hashlib
import json
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

from medsweep_datasets import Shards
from medsweep_datasets.cardiac.patients import read_patients
from medsweep_datasets.images.frames import load_sequences
from medsweep_models import dgpvae, sdtnet

NEXT_STEPS = 4


def arrays(data):
    """The type, shape and hash of each array that a model gets from cardiac or image shards."""

    def described(array):
        return f"{array.dtype} {array.shape} {hashlib.sha256(array.tobytes()).hexdigest()[:16]}"

    def parts(split):
        return read_patients(data, split) if data.manifest.kind == "cardiac-mri" else [load_sequences(data, split)]

    return {
        split: [{name: described(array) for name, array in vars(part).items()} for part in parts(split)]
        for split in data.manifest.splits
    }


def next_losses(trial):
    """Each term's values over the next steps."""
    steps = [trial.step() for _ in range(NEXT_STEPS)]
    return {name: [terms[name].item() for terms in steps] for name in steps[0]}


def losses(data, sweep, status):
    """The next losses from the last checkpoint of each trial that has one."""
    recipe, found = sdtnet.RECIPE if data.manifest.kind == "cardiac-mri" else dgpvae.RECIPE, {}
    for record in status["trials"] + status["confirmations"]:
        if (checkpoint := sweep / f"checkpoints/{record['id']}/{record['step']}.safetensors").exists():
            config = {name: tuple(value) if type(value) is list else value for name, value in record["config"].items()}
            trial = recipe.build(recipe.config(**config), data, record["seed"], torch.device("cpu"))
            trial.load(load_file(checkpoint))
            found[record["id"]] = next_losses(trial)
    return found


if __name__ == "__main__":
    torch.set_num_threads(1)
    match sys.argv[1:]:
        case "arrays", shards:
            recorded = arrays(Shards(Path(shards)))
        case "losses", shards, sweep, status:
            recorded = losses(Shards(Path(shards)), Path(sweep), json.loads(Path(status).read_text()))
        case _:
            sys.exit(__doc__)
    print(json.dumps(recorded, indent=1))
