"""Examples that are read as they are needed."""

import copy
import os
import random
import time
from collections import Counter
from dataclasses import make_dataclass

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.utils.data import ChainDataset, ConcatDataset, DataLoader, SubsetRandomSampler, WeightedRandomSampler

from medsweep_datasets import InputError
from medsweep_models import Objective, Replicas
from tests.models.own import datasets
from tests.models.own.datasets import CPU, Config, Images, image_of, losses, recipe_with, trial_of


def apart(split, **options):
    return (images := Images(split, with_ids=False, **options)).ids, images


def in_loader(**options):
    return lambda data, split: DataLoader(Images(split), 4, shuffle=True, drop_last=True, **options)


def batches_of(steps, **parts):
    seen = []

    def loss(network, config, *batch):
        seen.append(batch)
        return datasets.loss(network, config, *batch)

    losses(trial_of(loss=loss, **parts), steps)
    return seen


def numbers_in(masks):
    known = {(image_of(number) > 0).tobytes(): number for number in range(40)}
    return [known[mask.numpy().tobytes()] for mask in masks]


@pytest.mark.parametrize(
    "examples",
    [lambda data, split: apart(split), in_loader(), in_loader(num_workers=2)],
    ids=["ids apart", "a loader", "worker processes"],
)
def test_every_form_of_a_dataset_gives_the_same_trial_and_resumes_within_an_epoch(examples):
    expected, first = losses(trial_of(), 12), trial_of(examples=examples)
    found, second = losses(first, 7), trial_of(examples=examples)
    second.load(first.state())
    assert found + losses(second, 5) == expected
    assert losses(trial_of(examples=examples, seed=1), 2) != expected[:2]
    assert second.score("validation").patients == sorted(f"P{number}" for number in range(10, 16))


def test_an_epoch_has_each_example_once_with_new_noise_and_leaves_the_callers_generators_alone():
    before = random.getstate(), np.random.get_state()[1].tolist(), datasets.GLOBAL_GENERATOR.bit_generator.state
    images, masks = map(torch.cat, zip(*batches_of(10), strict=True))
    first, second = numbers_in(masks[:20]), numbers_in(masks[20:])
    assert sorted(first) == sorted(second) == [*range(20)] and first != second
    assert images.dtype == torch.float32 and len({image.sum().item() for image in images}) == 40
    assert before == (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        datasets.GLOBAL_GENERATOR.bit_generator.state,
    )


def test_generators_with_one_seed_stay_in_step():
    class Paired(Images):
        def __init__(self, split):
            super().__init__(split)
            self.of_images, self.of_masks = np.random.default_rng(5), np.random.default_rng(5)

        def __getitem__(self, index):
            return self.ids[index], self.of_images.random((1, 2, 2)), self.of_masks.random((1, 2, 2))

    batches = batches_of(3, examples=lambda data, split: Paired(split))
    assert all(image.equal(mask) for image, mask in batches) and not batches[0][0].equal(batches[1][0])


def test_a_loaders_own_sampler_and_collate_function_are_used():
    def doubled(items):
        ids, images, masks = torch.utils.data.default_collate(items)
        return ids, 2 * images.abs() + 10, masks

    def examples(data, split):
        images = Images(split)
        sampler = WeightedRandomSampler([1, 3, *[0] * (len(images) - 2)], 80)
        return DataLoader(images, 4, sampler=sampler, collate_fn=doubled)

    images, masks = map(torch.cat, zip(*batches_of(40, examples=examples), strict=True))
    counts = Counter(numbers_in(masks))
    assert images.min() >= 10 and counts.keys() == {0, 1} and counts[1] > 2 * counts[0]


def test_samplers_may_split_one_dataset():
    def examples(data, split):
        rows = [2 * patient + visit for patient in datasets.PATIENTS[split] for visit in range(2)]
        return DataLoader(ConcatDataset(map(Images, datasets.PATIENTS)), 4, sampler=SubsetRandomSampler(rows))

    assert trial_of(examples=examples).score("test").metrics == trial_of().score("test").metrics


def test_replicas_share_each_batch():
    whole, shares = [numbers_in(masks) for _, masks in batches_of(6)], []
    for rank in range(2):
        training = trial_of().examples("train").training(4, 0, 0, Replicas(rank, 2))
        shares.append([numbers_in(next(training)[0].targets[0]) for _ in range(6)])
    assert [first + second for first, second in zip(*shares, strict=True)] == whole


@pytest.mark.parametrize("as_lists", [False, True])
def test_examples_of_several_sizes_get_the_mean_of_their_own_losses_and_scores(as_lists):
    def examples(data, split):
        images = Images(split, sides=(4, 6, 40))
        return tuple(map(list, zip(*(images[row] for row in range(len(images))), strict=True))) if as_lists else images

    seen, plain = [], lambda config, shape: nn.Conv2d(1, 1, 3, padding=1)

    def loss(network, config, image, mask):
        seen.extend(zip(image, mask, strict=True))
        return datasets.loss(network, config, image, mask)

    trial = trial_of(Config(batch_size=8), examples=examples, loss=loss, network=plain)
    before = copy.deepcopy(trial.model.network)
    found = trial.step()["loss"]
    expected = torch.stack([datasets.loss(before, None, image[None], mask[None]) for image, mask in seen]).mean()
    expected.backward()
    assert len(seen) == 8 and len({image.shape for image, _ in seen}) > 1
    torch.testing.assert_close((found, trial.model.network.weight.grad), (expected.detach(), before.weight.grad))

    errors = []
    for _, image, mask in Images("validation", sides=(4, 6, 40)):
        errors.append(datasets.score(trial.model.network(torch.tensor(image[None]).float()), torch.tensor(mask[None])))
    by_patient = torch.cat(errors).detach().view(6, 2).mean(1).double()
    torch.testing.assert_close(trial.score("validation").per_patient["error"], by_patient, rtol=1e-5, atol=0)


@pytest.mark.parametrize("side", [6, 40], ids=["gathered", "one by one"])
def test_a_score_gets_ids_and_may_give_each_class_with_nan_for_an_absent_one(side):
    def score(logits, mask, patients):
        numbers = torch.tensor([float(patient[1:]) for patient in patients])
        return {"error": torch.stack([numbers, (2 * numbers).where(numbers > 12, torch.nan)], dim=1)}

    found = trial_of(examples=lambda data, split: Images(split, [side]), score=score).score("validation")
    assert found.per_patient["error"].tolist() == [10, 11, 12, 19.5, 21, 22.5]
    assert found.metrics == pytest.approx({"error": 16, "error_0": 12.5, "error_1": 28})


def test_small_outputs_are_scored_as_a_whole_split_and_large_ones_refuse_a_batchs_mean():
    def score(logits, mask):
        return {"auroc": roc_auc_score(mask.flatten(), logits.flatten()), "counts": np.bincount(mask.flatten())}

    trial = trial_of(score=score, objective=Objective("auroc", "max"))
    images = torch.tensor(np.stack([image_of(number) for number in range(20, 32)])).float()
    found = trial.score("validation").metrics
    expected = roc_auc_score(images.flatten() > 0, trial.model.network.eval()(images).detach().flatten())
    assert found == pytest.approx({"auroc": expected, "counts_0": 222, "counts_1": 210})
    with pytest.raises(InputError, match=r"test_datasets.py, line \d+\) gave auroc .* cannot be pooled"):
        trial_of(score=score, examples=lambda data, split: Images(split, [40])).score("validation")


@pytest.mark.parametrize("form", [tuple, dict])
@pytest.mark.parametrize("is_lazy", [True, False])
def test_a_network_takes_several_inputs(form, is_lazy):
    class Two(nn.Conv2d):
        def forward(self, image, age):
            return super().forward(image) + age[:, None, None]

    def examples(data, split):
        rows = [(id, image, np.full(1, 0.5), mask) for id, image, mask in Images(split)]
        joined = (lambda image, age: (image, age)) if form is tuple else lambda image, age: {"age": age, "image": image}
        ids, images, ages, masks = zip(*rows, strict=True)
        if is_lazy:
            return [(id, joined(image, age), mask) for id, image, age, mask in rows]
        return ids, joined(np.stack(images), np.stack(ages)), np.stack(masks)

    def network(config, shape):
        assert shape == (((1, 6, 6), (1,)) if form is tuple else {"age": (1,), "image": (1, 6, 6)})
        return Two(1, 1, 1)

    def loss(network, config, inputs, mask):
        return ((network(*inputs) if form is tuple else network(**inputs)) - mask.float()).square().mean()

    parts = {"examples": examples, "network": network, "loss": loss}
    trial, recipe = trial_of(**parts), recipe_with(**parts)
    before = trial.score("validation").metrics["error"]
    losses(trial, 30)
    assert trial.score("validation").metrics["error"] < before
    assert (recipe.packing.obstacle(trial) is None) != is_lazy
    assert recipe.inference(trial).settings == {"names": ["image", "age"]}


def test_examples_may_take_the_configuration_and_a_loader_needs_no_batch_size_in_it():
    config = make_dataclass("Sized", [("learning_rate", float, 0.1), ("size", int, 2)], frozen=True)
    recipe = recipe_with(
        config=config,
        examples=lambda data, split, config: DataLoader(Images(split), config.size),
        loss=lambda network, config, image, mask: 0 * network(image).sum() + len(image),
    )
    data = recipe.survey(config())
    assert [losses(recipe.build(config(size=size), data, 0, CPU), 1) for size in (3, 5)] == [[3], [5]]


def test_the_identity_follows_ids_and_examples_but_no_test_example_is_read_when_ids_are_apart():
    made = {}

    def digest(change=None):
        def examples(data, split):
            ids, made[split] = apart(split)
            made[split].sides = (7,) if change == split else (6,)
            return ["other" if change == f"{split} ids" else ids[0], *ids[1:]], made[split]

        return recipe_with(examples=examples).survey(Config()).manifest.digest

    assert digest() == digest() == digest("test")
    assert made["test"].reads == 0
    assert len({digest(change) for change in (None, "train", "validation", "train ids", "test ids")}) == 5


class Clocked(Images):
    def __getitem__(self, index):
        return self.ids[index], np.full((1, 2, 2), time.time_ns() % 10**6 + os.getpid()), np.zeros((1, 2, 2))


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        (lambda data, split: Images("train" if split == "test" else split), "10 of the 10 patients of the test split"),
        (lambda data, split: Images(split, with_ids=False), "a ndarray where the id should be"),
        (lambda data, split: ChainDataset([]), "no length and index"),
        (lambda data, split: (["P"], Images(split, with_ids=False)), "a Dataset of 20 examples, and 1 ids"),
        (lambda data, split: None, r"line \d+\) must give a Dataset"),
        (lambda data, split: DataLoader(Images(split), 3), "batches of 3, and the config's batch_size is 4"),
        (lambda data, split: Clocked(split), "differs between two reads"),
    ],
)
def test_mistakes_are_named(examples, message):
    with pytest.raises(InputError, match=message):
        trial_of(examples=examples)


@pytest.mark.parametrize("moved", ["train", "validation"])
def test_a_split_that_depends_on_the_configuration_is_refused(moved):
    def examples(data, split, config):
        images = Images("test" if config.batch_size == 2 and (split, moved) == ("train",) * 2 else split)
        images.numbers = images.numbers[2 * (config.batch_size == 2) :]
        return images

    recipe = recipe_with(examples=examples)
    with pytest.raises(InputError, match="Nor may a split depend on the configuration"):
        recipe.build(Config(batch_size=2), recipe.survey(Config()), 0, CPU).score("validation")


def test_an_error_in_a_worker_process_keeps_its_own_traceback():
    class Broken(Images):
        def __getitem__(self, index):
            return {}[index] if index == 3 else super().__getitem__(index)

    with pytest.raises(KeyError) as raised:
        recipe_with(examples=lambda data, split: DataLoader(Broken(split), 4, num_workers=1)).survey(Config())
    assert raised.value.args == (3,) and raised.traceback[-1].name == "__getitem__"
