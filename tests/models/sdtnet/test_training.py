"""What a trial draws, and its schedule."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
import torch

from medsweep_datasets import Shards
from medsweep_datasets.cardiac.patients import read_patients
from medsweep_datasets.cardiac.prepare import prepare
from medsweep_datasets.cardiac.simulate import simulate
from medsweep_models import Replicas
from medsweep_models.sdtnet import Config, SDTNet, UNetConfig, quick_settings
from medsweep_models.sdtnet.batches import Batches
from medsweep_models.sdtnet.schedule import triangular_rate
from medsweep_models.sdtnet.trial import SegmentationTrial
from medsweep_models.segmentation.slices import TrainingSlices, contractions
from medsweep_models.segmentation.teacher import taught_slices, volumes_to_label
from medsweep_models.training.step_draws import Draws

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")
SMALL = Config(base_width=4, transformer_width=2, batch_size=8, precision="float32")
UNET = UNetConfig(base_width=2, batch_size=2, precision="float32")
STAGED = replace(
    Config(**quick_settings(Config)),
    base_width=2,
    transformer_width=2,
    batch_size=4,
    patch_share=0.5,
    label_fraction=0.3,
    cycle_steps=100,
    warmup_cycles=0.02,
    ramp_cycles=0.03,
    teacher_cycles=0.04,
    precision="float32",
)


def test_the_rate_is_the_papers_triangle():
    rates = [triangular_rate(190 * epoch, 1e-4, 3800) for epoch in (0, 5, 10, 15, 20)]
    assert rates == pytest.approx([1e-5, 5.5e-5, 1e-4, 5.5e-5, 1e-5])


def test_a_cine_gives_two_contractions_and_a_pair_gives_one():
    assert contractions(ed=0, es=11, frames=30) == [(0, 1, 12), (29, -1, 19)]
    assert contractions(ed=0, es=1, frames=2) == [(0, 1, 2)]


def test_a_pairs_code_names_its_frames_phases(cardiac_data):
    (patient,) = read_patients(cardiac_data, "train")
    cine = torch.from_numpy(patient.frames)
    pairs, codes = TrainingSlices(cardiac_data, CPU).pairs(Draws.of_step(0, 0, 64, Replicas(), CPU))
    seen = set()
    for pair, (t, dt) in zip(pairs, codes[:, :2].tolist(), strict=True):
        (earlier, place), (later, same_place) = (
            (cine == frame).flatten(2).all(2).nonzero()[0].tolist() for frame in pair
        )
        phases = [frame / 3 if earlier < 3 else (7 - frame) / 4 for frame in (earlier, later)]  # ES is frame 3 of 0-7
        assert (place, [t, t + dt]) == (same_place, pytest.approx(phases))
        assert dt > 0
        seen |= {earlier, later}
    assert seen == set(range(8))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Three training patients of different groups."""
    folder = tmp_path_factory.mktemp("phantoms")
    simulate(folder / "raw", patients=4)
    prepare(folder / "raw", folder / "shards", fold="authors")
    return Shards(folder / "shards")


def test_masks_of_unlabelled_patients_are_never_drawn(data):
    slices, draws = TrainingSlices(data, CPU), Draws.of_step(0, 0, 200, Replicas(), CPU)
    own = [{mask.tobytes() for volume in patient.masks for mask in volume} for patient in read_patients(data, "train")]
    for patients in (1, 2):
        assert {mask.numpy().tobytes() for mask in slices.labelled(draws, patients)[1]} == set().union(*own[:patients])


def test_no_mask_beyond_the_label_budget_changes_a_trial(data, tmp_path):
    """Not through the crop, the teacher or the discriminator either."""
    simulate(tmp_path / "raw", patients=4)
    for name in data.manifest.splits["train"][1:]:
        for path in (tmp_path / "raw").rglob(f"{name}*_gt.nii.gz"):
            mask = nibabel.load(path)
            nibabel.Nifti1Image(np.roll(mask.dataobj, 40, axis=0), None, mask.header).to_filename(path)
    prepare(tmp_path / "raw", tmp_path / "shards", fold="authors")
    for fraction in (0.3, 1):
        config = replace(STAGED, label_fraction=fraction)
        first, second = (trained(config, own, 6)[-1]["loss"] for own in (data, Shards(tmp_path / "shards")))
        assert first.equal(second) == (fraction < 1)


def trained(config, data, steps):
    trial = SegmentationTrial(config, data, 0, CPU)
    return [trial.step() for _ in range(steps)]


@pytest.mark.parametrize("at", [1, 3, 5])
def test_a_trial_resumes_exactly_within_its_warm_up_and_after_it(data, at):
    whole, resumed = (SegmentationTrial(STAGED, data, 0, CPU) for _ in range(2))
    terms = [whole.step() for _ in range(at)]
    resumed.load(whole.state())
    for _ in range(at, 7):
        terms.append(whole.step())
        resumed.step()
    torch.testing.assert_close(resumed.state(), whole.state(), rtol=0, atol=0)
    assert ["reconstruction" in own for own in terms] == [False] * 2 + [True] * 5


def test_a_teacher_labels_only_the_others_and_leaves_out_a_volume_that_lacks_an_organ(data):
    slices = TrainingSlices(data, CPU)
    others = list(read_patients(data, "train"))[1:]
    truths = [mask for patient in others for mask in patient.masks]
    stray = truths[0].copy()
    stray[0, :3, :3] = 3
    answers = iter([stray, *truths[1:-1], np.where(truths[-1] == 1, 0, truths[-1])])
    volumes = slices.key_volumes(after=1)
    taught = taught_slices(lambda _: np.moveaxis(np.eye(4)[next(answers)], -1, 1), slices, volumes, (1, 2, 3), False)
    np.testing.assert_array_equal(taught.labels, np.concatenate(truths[:-1]))
    frames = [frame for patient in others for frame in patient.frames[patient.labelled]]
    np.testing.assert_array_equal(slices.images(taught.rows), np.concatenate(frames[:-1]))


def test_a_teacher_with_too_many_volumes_takes_them_in_turns():
    volumes = ["ab", "cd", "ef", "gh", "ij"]
    assert [volumes_to_label(volumes, 5, turn) for turn in (1, 2)] == [["cd", "gh"], ["ab", "ef", "ij"]]
    assert (volumes_to_label(volumes, 10, 3), volumes_to_label([], 10, 3)) == (volumes, [])


@pytest.mark.parametrize("augmentation", ["paper", "strong"])
def test_the_global_batch_does_not_depend_on_the_workers(cardiac_data, augmentation):
    model = SDTNet(replace(SMALL, augmentation=augmentation))
    whole = Batches(model, cardiac_data, 5, CPU, Replicas()).at(3)
    halves = [Batches(model, cardiac_data, 5, CPU, Replicas(rank, 2)).at(3) for rank in (0, 1)]
    torch.testing.assert_close({name: torch.cat([half[name] for half in halves]) for name in whole}, whole)


def test_the_average_follows_the_weights(cardiac_data):
    trial = SegmentationTrial(replace(UNET, peak_rate=0.1), cardiac_data, 0, CPU)
    expected = trial.state()["model.weights.encoder.head.weight"]
    for decay in (2 / 11, 3 / 12, 4 / 13):
        trial.step()
        expected = decay * expected + (1 - decay) * trial.state()["model.weights.encoder.head.weight"]
    torch.testing.assert_close(trial.model.encoder.head.weight, expected)


def test_a_trial_stops_after_its_patience_and_keeps_its_best_cycle(cardiac_data):
    config = replace(UNET, peak_rate=0.1, cycle_steps=2, patience=2)
    trial = SegmentationTrial(config, cardiac_data, 0, CPU)
    trial.load(
        {**trial.state(), "best_dice": torch.tensor(2.0), "best_step": torch.tensor(2), "steps": torch.tensor(2)}
    )
    best = trial.score("validation").metrics["dice"]
    assert [bool(trial.step()) for _ in range(6)] == [True] * 4 + [False] * 2
    assert (trial.state()["best_step"], trial.score("validation").metrics["dice"]) == (2, best)
