import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import torch
from ray.tune import Trainable

from medsweep.api.results import SweepResult
from medsweep.cli.script import run_script
from medsweep.command_text import Source, call_text
from medsweep.driver.pretrained import plan_of
from medsweep.driver.run import carry_out
from medsweep.driver.stages.check import check
from medsweep.plan.options import Invocation, Options
from medsweep.plan.spec import SweepSpec
from medsweep.redaction import redacted
from medsweep.space.description import describe
from medsweep.space.space import Space, is_drawn
from medsweep.space.text import as_code
from medsweep.workers.ray.trainable import trainable_for


class Sweep(SweepSpec):
    """A study: a recipe, a data set, a space and its budgets.

    data: the default of `--data`, or None if the recipe reads its own files.
    space: for each setting of the recipe's config, a `ray.tune` domain, a `PerChannel`, a `When` or a fixed value.
    presets: the choices of `--preset`. The default is "full", or else the first.
    search: "gp" (the default), "tpe", "random", or a Ray Tune `Searcher` made without a space.
    workers: the default of `--workers`. With none, trials train in Ray actors, fused if the recipe has a pack.
    scheduler: the default of `--scheduler`.
    pretrained: a registered model that the recipe starts from: a URI, a sweep's name or result, or a folder.
    """

    def run(self, **options: Any) -> SweepResult:
        """Sweep, test the winner and register it. The same call resumes, or returns at once if nothing is left.

        The keywords are the script's flags, as in `run(data="demo", no_test=True, set={"beta": 1})`. Raises InputError
        for bad input and SweepError for a sweep that fails. An interrupt stops it cleanly, and is raised again.
        With `dry_run` or `trial`, which store nothing, it only prints, and returns None.
        """
        asked = Options.of_keywords(options)
        call = call_text({keyword: _as_written(getattr(asked, keyword)) for keyword in options})
        plan = plan_of(self, asked, Invocation.of(_running_script(), redacted(call)))
        with torch.enable_grad():  # whatever an earlier cell has set, as in a worker
            state = carry_out(plan)
        return cast(SweepResult, state and SweepResult(state))

    def main(self) -> None:
        """Run as a command, with the command line's flags, and exit."""
        run_script([self])

    @staticmethod
    def main_among(sweeps: Sequence["Sweep"]) -> None:
        """As `main`, for the sweep whose recipe `--model` names. The first is the default."""
        run_script(sweeps)

    def trainable(
        self, data: str | None = None, preset: str | None = None, steps: int | None = None, seed: int = 0
    ) -> type[Trainable]:
        """One trial for Ray's own `Tuner`. An iteration trains for the first rung's steps, then scores."""
        plan = plan_of(
            self, Options(data=data, preset=preset, steps=steps, seed=seed), Invocation.of(_running_script())
        )
        check(plan)
        return trainable_for(plan)

    def param_space(self, preset: str | None = None) -> dict[str, Any]:
        """The space in Tune's own terms, to go with `trainable()` of the same preset."""
        return Space(self.recipe.config, {**self.space, **self.budget(preset).settings}).for_tune()


def _as_written(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: Source(as_code(describe(one))) if is_drawn(one) else one for name, one in value.items()}
    return str(value) if isinstance(value, Path) else value


def _running_script() -> Path | None:
    file = getattr(sys.modules["__main__"], "__file__", "")
    return Path(file) if Path(file).is_file() else None
