"""`Sweep(..., pretrained=MODEL)`: finds the model's version and reads it."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import safetensors.torch

from medsweep.plan.build import make_plan
from medsweep.plan.options import Invocation, Options
from medsweep.plan.parent import Parent
from medsweep.plan.plan import Plan
from medsweep.plan.spec import SweepSpec
from medsweep_datasets import InputError
from medsweep_datasets.readers import READERS
from medsweep_models import Pretrained

_IN_THE_DIGEST = ("weights.safetensors", "config.json", "settings.json")


def plan_of(sweep: SweepSpec, options: Options, invocation: Invocation) -> Plan:
    if sweep.pretrained is None:
        if sweep.recipe.pretrained:
            raise InputError(f"{sweep.recipe.name} takes `pretrained`, so give Sweep pretrained=MODEL.")
        return make_plan(sweep, options, invocation, None)
    if not sweep.recipe.pretrained:
        raise InputError(
            f"{sweep.recipe.name} would ignore the pretrained model. In a module_recipe, give `network` a third "
            "parameter, `pretrained`, and build on `pretrained.network()`."
        )
    given = sweep.pretrained if isinstance(sweep.pretrained, str | Path) else sweep.pretrained.name
    return make_plan(sweep, options, invocation, _parent(str(given), sweep.recipe.pretrained))


def _parent(given: str, pretrained_for: Callable[..., Pretrained]) -> Parent:
    # Late, so that other sweeps do not wait for MLflow here.
    from medsweep.export.loading import load_model, source_in
    from medsweep.tracking.resolve import resolve_model

    folder, label = resolve_model(given)
    model, uri = load_model(folder, READERS), label if label.startswith("models:/") else ""
    files = [(folder / "artifacts" / name).read_bytes() for name in _IN_THE_DIGEST]
    return Parent(
        uri=uri,
        digest=hashlib.sha256(b"\0".join(files)).hexdigest(),
        data_seen=[*filter(None, [model.data_digest]), *model.earlier_data],
        for_data=partial(
            pretrained_for, model=model, uri=uri, weights=safetensors.torch.load(files[0]), source=source_in(folder)
        ),
    )
