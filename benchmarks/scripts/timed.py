"""The ICU sweep, with each worker noting in the home when its packs train and score."""

import json
import os
import time
from collections.abc import Sequence
from dataclasses import replace

from benchmarks.scripts.paper_size import sweep
from medsweep import settings
from medsweep_datasets.shards.manifest import Split
from medsweep_models import Score
from medsweep_models.dgpvae.packed.pack import PACKING, StackedPack
from medsweep_models.protocols.pack import Losses

Span = tuple[str, float, float]  # what, from and to


def spans_by_worker() -> list[list[Span]]:
    files = settings.home().glob("spans-*")
    return [[json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()] for file in files]


def note(what: str, start: float) -> None:
    with (settings.home() / f"spans-{os.getpid()}").open("a", encoding="utf-8") as file:
        print(json.dumps([what, start, time.time()]), file=file)


class TimedPack(StackedPack):
    def train(self, steps: int) -> dict[str, Losses]:
        self._ready_to_train()
        start, losses = time.time(), super().train(steps)
        if "check" not in losses:  # the comparison with the readable module
            note("train", start)
        return losses

    def score(self, keys: Sequence[str], split: Split) -> list[Score]:
        start, scores = time.time(), super().score(keys, split)
        note("score", start)
        return scores


if __name__ == "__main__":
    full = replace(sweep.presets["full"], exact_rows=0)
    presets = {**sweep.presets, "full": full, "two-full-rungs": replace(full, steps=full.rungs[1])}
    replace(sweep, recipe=replace(sweep.recipe, packing=replace(PACKING, build=TimedPack)), presets=presets).main()
