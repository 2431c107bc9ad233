"""Who holds the alias `champion`, in a real registry."""

import queue
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from mlflow import MlflowClient

from medsweep.journal.status import read_state
from medsweep.tracking.catch_up import sync
from medsweep.tracking.champion import ORIGIN_TAG, contest_champion, contestant_tags
from tests.winners import finished_sweep

pytestmark = pytest.mark.slow

FORMAT_1_TAGS = {"data_digest", "medsweep_origin", "sweep", "trial", "seed", "objective", "validation", "test"}


def champion(home, name="m"):
    holder = home.client.get_registered_model(name).aliases.get("champion")
    return holder and int(holder)


def versions(home):
    return sorted(int(version.version) for version in home.client.search_model_versions("name = 'm'"))


@pytest.fixture
def register(medsweep, home):
    def register(name, score, **about):
        """With `rules=1`, the versions are left as format 1 tagged them."""
        finished_sweep(name, score, **about)
        output = medsweep("sync", name)
        for version in home.client.search_model_versions() if about.get("rules") == 1 else []:
            for tag in version.tags.keys() - FORMAT_1_TAGS if version.tags.get("scoring_rules", "1") == "1" else []:
                home.client.delete_model_version_tag("m", version.version, tag)
        return output

    return register


@pytest.mark.parametrize(("direction", "expected"), [("max", [1, 2, 2, 2, 2]), ("min", [1, 1, 3, 3, 3])])
def test_the_alias_moves_to_a_better_score_on_the_same_data(register, home, direction, expected):
    holders = []
    for number, (score, digest) in enumerate([(0.5, "a"), (0.7, "a"), (0.3, "a"), (0.9, "b"), (0.1, "b")]):
        output = register(f"s{number}", score, digest=digest * 64, direction=direction)
        holders.append(champion(home))
    assert holders == expected
    assert "it was scored on other data" in output


def test_an_alias_that_a_user_moved_stays_through_a_sync_and_a_better_sweep(register, medsweep, home):
    register("first", 0.5)
    register("second", 0.7)
    home.client.set_registered_model_alias("m", "champion", 1)
    assert "champion is on version 1" in medsweep("sync", "second")
    assert "champion stays on version 1: a user put it there" in register("third", 0.9)
    assert champion(home) == 1

    home.client.set_registered_model_alias("m", "champion", 2)
    register("fourth", 0.95)
    assert champion(home) == 2


def test_an_alias_that_a_user_deleted_is_set_only_by_a_new_version(register, medsweep, home):
    register("first", 0.5)
    home.client.delete_registered_model_alias("m", "champion")
    assert "champion is not set" in medsweep("sync", "first")
    assert champion(home) is None
    register("second", 0.4)
    assert champion(home) == 2


def test_a_deleted_version_or_model_stays_deleted(register, medsweep, home):
    register("first", 0.5)
    register("second", 0.7)
    home.client.delete_model_version("m", 2)
    assert "models:/m/2 was deleted" in medsweep("sync", "second")
    assert (versions(home), champion(home)) == ([1], None)
    assert "models:/m/2" not in medsweep("list")

    home.client.delete_registered_model("m")
    medsweep("sync", "--all")
    assert not home.client.search_registered_models()


@pytest.mark.parametrize("target", ["production", "m"])
def test_a_promoted_copy_is_left_alone(register, medsweep, home, target):
    register("first", 0.5)
    register("second", 0.7)
    chosen = home.client.copy_model_version("models:/m/1", target)
    home.client.copy_model_version("models:/m/2", target)
    home.client.set_registered_model_alias(target, "champion", chosen.version)
    assert "Registered models:/m/2." in medsweep("sync", "second")
    register("third", 0.9)
    assert champion(home, target) == int(chosen.version)


def test_a_version_of_the_earlier_rules_loses_to_the_first_new_one(register, home):
    register("old", 0.9, rules=1)
    register("leaky", 0.99, rules=1)
    assert champion(home) == 2
    register("honest", 0.6, digest="b" * 64)
    assert champion(home) == 3
    assert "it was scored by newer rules" in register("synced-late", 1.0, rules=1, digest="b" * 64)
    assert champion(home) == 3


@pytest.mark.parametrize(("scores", "chosen", "deleted"), [((0.8, 0.9), 1, None), ((0.9, 0.8), 2, 1)])
def test_unless_a_user_put_it_there(register, home, scores, chosen, deleted):
    for number, score in enumerate(scores):
        register(f"old{number}", score, rules=1)
    home.client.set_registered_model_alias("m", "champion", chosen)
    if deleted:
        home.client.delete_model_version("m", deleted)
    register("new", 0.95)
    assert champion(home) == chosen


def test_a_worse_version_that_writes_last_gives_the_alias_back(register, home, monkeypatch):
    register("first", 0.5)
    finished_sweep("worse", 0.6)
    finished_sweep("better", 0.7)
    set_alias, rivals = MlflowClient.set_registered_model_alias, ["better"]

    def after_the_rival(*arguments):
        if rivals:
            sync(rivals.pop())
        set_alias(*arguments)

    monkeypatch.setattr(MlflowClient, "set_registered_model_alias", after_the_rival)
    sync("worse")
    assert champion(home) == 3


class InTurns:
    """A client whose every call waits until it is let through."""

    def __init__(self, client, waiting):
        self._client, self._waiting = client, waiting

    def __getattr__(self, method):
        self._waiting.put(turn := threading.Event())
        assert turn.wait(60)
        return getattr(self._client, method)


def test_the_best_keeps_it_however_three_contests_interleave(home):
    finished_sweep("s", 0.0)
    client, tags = home.client, contestant_tags(read_state("s")) | {ORIGIN_TAG: "made up"}

    def contest(client, name, score):
        version = client.create_model_version(name, "file:///model", tags=tags | {"validation": score})
        contest_champion(client, version, "max")

    for seed in range(8):
        draws, name, waiting = random.Random(seed), f"m{seed}", queue.SimpleQueue()
        client.create_registered_model(name)
        if seed % 2:
            contest(client, name, 0.5)
        with ThreadPoolExecutor(3) as threads:
            jobs, turns = [], []
            for score in draws.sample([1, 2, 3], 3):
                jobs.append(threads.submit(contest, InTurns(client, waiting), name, score))
                jobs[-1].add_done_callback(lambda _, waiting=waiting: waiting.put(None))
                turns.append(waiting.get())
            while turns := [turn for turn in turns if turn]:
                place = draws.randrange(len(turns))
                for _ in range(draws.randint(1, 8)):
                    if turns[place]:
                        turns[place].set()
                        turns[place] = waiting.get()
        assert [job.result() for job in jobs] == [None] * 3
        assert client.get_model_version_by_alias(name, "champion").tags["validation"] == "3"
        contest(client, name, 4)  # the outcome must not pass for a user's choice
        assert client.get_model_version_by_alias(name, "champion").tags["validation"] == "4"
