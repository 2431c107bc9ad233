import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from medsweep_datasets import Shards
from medsweep_datasets.cardiac.indices import clinical_indices, volumes_of
from medsweep_datasets.cardiac.motion import centre_of_motion_mm
from medsweep_datasets.cardiac.patients import VIEWS, read_patients
from medsweep_datasets.cardiac.plausibility import coverage_faults, index_faults, wall_faults
from medsweep_datasets.cardiac.prepare import prepare
from medsweep_datasets.scans.preprocessing import Resampler

VIEW, HEART = VIEWS["paper"], VIEWS["heart"]


def one_hot(slices):
    return np.moveaxis(np.eye(4)[slices], -1, 1)


@given(
    st.tuples(*[st.integers(120, 450)] * 2),
    st.tuples(*[st.floats(0.7, 2.6)] * 2).filter(lambda mm: max(mm) <= 2 * min(mm)),
)
def test_a_disc_keeps_its_place_and_size_in_millimetres(sides, pixel_mm):
    x, y = np.meshgrid(
        *((np.arange(n) - (n - 1) / 2) * mm for n, mm in zip(sides, pixel_mm, strict=True)), indexing="ij"
    )
    mask = 3 * (np.hypot(x - 9, y + 4) < 30)[..., None]
    resampler = Resampler(mask.shape, np.array([*pixel_mm, 8]), VIEW)
    slices = resampler.mask_in(mask)
    places = (np.argwhere(slices[0]) - (VIEW.size - 1) / 2) * VIEW.pixel_mm
    assert places.mean(0) == pytest.approx([9, -4], abs=VIEW.pixel_mm / 2)
    assert len(places) * VIEW.pixel_mm**2 == pytest.approx(np.pi * 30**2, rel=0.08)
    assert np.count_nonzero(resampler.mask_out(one_hot(slices)) != mask) < 0.12 * np.count_nonzero(mask)


def test_intensities_do_not_depend_on_the_scanners_units():
    volume = np.random.default_rng(0).gamma(2, 50, (150, 170, 3))
    resampler = Resampler(volume.shape, np.array([1.5, 1.5, 10]), VIEW)
    slices, _ = resampler.image_in(volume)
    np.testing.assert_allclose(resampler.image_in(16 * volume + 100)[0], slices, atol=2e-3)
    low, median, high = np.percentile(slices.astype(float), [25, 50, 75])
    assert (median, high - low) == pytest.approx((0, 1), abs=1e-3)


@pytest.fixture(scope="module")
def real_patients(real_data, tmp_path_factory):
    out = tmp_path_factory.mktemp("acdc")
    splits = prepare(real_data("acdc"), out, grid="paper").splits
    return {
        name: p for split in splits for name, p in zip(splits[split], read_patients(Shards(out), split), strict=True)
    }


def test_indices_of_the_true_masks_match_the_reference(real_patients, real_data):
    reference = pd.read_csv(real_data("acdc_reference.csv"), index_col="patient")
    found = pd.DataFrame.from_dict(
        {
            name: clinical_indices(*(volumes_of(m, p.spacing) for m in p.original_masks))
            for name, p in real_patients.items()
        },
        orient="index",
    )
    assert sorted(found.index) == sorted(reference.index)
    reference["myo_mass_g"] = reference["myo_ed_ml"] * 1.05
    np.testing.assert_allclose(found, reference.loc[found.index, found.columns], atol=0.011, rtol=0)


def test_true_masks_survive_the_way_in_and_back(real_patients):
    dice = []
    for patient in real_patients.values():
        resampler = Resampler(patient.original_masks.shape[1:], patient.spacing, VIEW)
        for slices, truth in zip(patient.masks, patient.original_masks, strict=True):
            back = resampler.mask_out(one_hot(slices))
            dice += [
                2 * ((back == c) & (truth == c)).sum() / ((back == c).sum() + (truth == c).sum()) for c in (1, 2, 3)
            ]
    by_patient = np.reshape(dice, (len(real_patients), 6))
    assert by_patient.mean() >= 0.95
    assert by_patient.mean(1).min() >= 0.93
    assert by_patient.min() >= 0.87


def test_the_papers_grid_is_stored_as_format_1_stored_it():
    assert VIEW.stored() == {"pixel_mm": 224 * 1.37 / 128, "clipped_percent": 5, "labels": (0, 1, 2, 3)}


def test_every_real_heart_lies_whole_and_unclipped_in_the_field_around_its_motion(real_patients):
    for patient in real_patients.values():
        (ed, es), spacing = patient.original_images, patient.spacing
        offset = np.rint(centre_of_motion_mm(ed, es, spacing) / HEART.pixel_mm)
        resampler = Resampler(ed.shape, spacing, HEART, offset=offset)
        assert not resampler.cuts(patient.original_masks.any(0))
        _, intensity = resampler.image_in(ed)
        assert np.mean(ed[patient.original_masks[0] == 3] > intensity.high) < 0.001


def test_no_real_heart_is_implausible(real_patients):
    for patient in real_patients.values():
        ed, es = (volumes_of(mask, patient.spacing) for mask in patient.original_masks)
        assert not [*index_faults(clinical_indices(ed, es)), *wall_faults(ed["myo"], es["myo"])]
        assert not set().union(*map(coverage_faults, patient.original_images, patient.original_masks))
