"""A released SDTNet sweep opens, and its model predicts as it did."""

import json

import nibabel
import numpy as np

from medsweep.cli.app import main
from medsweep.journal.status import read_state, status

MOST_CHANGED = 0.001  # of a mask's voxels: another CPU's rounding may take a few across the anatomy's threshold


def test_the_journal_gives_its_recorded_status(cardiac):
    expected = json.loads((cardiac / "expected/status.json").read_text())
    assert status(read_state("segmenter")).items() >= expected.items()


def test_the_model_predicts_and_synthesises_the_recorded_masks(cardiac, command):
    found, expected = cardiac / "found", cardiac / "expected"
    finished = command(
        main, "medsweep", "predict", "segmenter", cardiac / "patient004", "--synthesise", f"--out={found}"
    )
    assert finished.status == 0, finished.output
    for name in ("frame01_mask", "frame04_mask", "frame01_synthesis_mask"):
        now, before = (nibabel.load(folder / f"patient004_{name}.nii.gz") for folder in (found, expected))
        assert (now.shape, now.header.get_zooms()) == (before.shape, before.header.get_zooms())
        mask = before.get_fdata()
        assert np.mean(mask != np.roll(mask, 1, axis=0)) > 10 * MOST_CHANGED  # so a shift by one voxel would show
        assert np.mean(now.get_fdata() != mask) <= MOST_CHANGED
