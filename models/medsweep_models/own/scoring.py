"""From the user's `score` to metrics, and to values for each patient that give them intervals."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from medsweep_datasets import InputError
from medsweep_models.own.examples import Examples
from medsweep_models.own.parts import Parts
from medsweep_models.protocols.trial import Score

_BATCHES_AT_ONCE = 4  # with no gradients to keep, they fit where one did in training


@torch.no_grad()
def score_of(network: Callable[[Tensor], Tensor], parts: Parts, examples: Examples, batch_size: int) -> Score:
    batches = [network(batch) for batch in examples.tensors[0].split(_BATCHES_AT_ONCE * batch_size)]
    if not isinstance(batches[0], Tensor):
        raise InputError("The network's `forward` must give one tensor. The loss may call other methods for the rest.")
    return score_outputs(torch.cat(batches).cpu(), parts, examples)


def score_outputs(outputs: Tensor, parts: Parts, examples: Examples) -> Score:
    (inputs, *targets), objective = examples.tensors, parts.objective
    if outputs.isnan().any():  # a rank statistic would hide them
        return Score({objective.name: torch.nan})

    given = parts.score(outputs, *(target.cpu() for target in targets))
    named = given if isinstance(given, Mapping) else {objective.name: given}
    values = {name: torch.as_tensor(value) for name, value in named.items()}
    for name, value in values.items():
        if value.shape not in ((), (len(inputs),)):
            raise InputError(
                f"`score` gave {name} the shape {tuple(value.shape)}. It must be one number, or one for each of the "
                f"{len(inputs):,} examples."
            )
    patients, per_patient = examples.patients, {name: value.double() for name, value in values.items() if value.ndim}
    if objective.statistic and examples.has_several_outcomes:  # in a mean, a fatal stay would score the earlier ones
        patients = [patients[place] for place in examples.patient_of.tolist()]
    else:
        per_patient = {name: _patients_means(value, examples) for name, value in per_patient.items()}
    metrics = {name: value.item() for name, value in values.items() if not value.ndim}
    if objective.statistic:
        metrics[objective.name] = _statistic(objective.statistic, per_patient)
    else:
        metrics |= {name: column.nanmean().item() for name, column in per_patient.items()}
    if objective.name not in metrics:
        raise InputError(f"`score` gave {', '.join(metrics)}, and not the objective {objective.name}.")
    return Score(metrics, patients if per_patient else (), per_patient, examples.task)


def _statistic(statistic: Callable[[Mapping[str, Tensor]], Tensor], per_patient: Mapping[str, Tensor]) -> float:
    """With a leading axis, so that one which the bootstrap could not use fails now and not after the search."""
    contract = (
        f"The statistic gets a dict of tensors of (resamples, patients), with the keys {list(per_patient)}, "
        "and must give a tensor of (resamples,)."
    )
    try:
        found = statistic({name: column.expand(2, -1).contiguous() for name, column in per_patient.items()})
    except Exception as error:  # the user's code, whose message may quote a patient's score
        raise InputError(f"{contract} It raised {type(error).__name__}.") from error
    if not isinstance(found, Tensor) or found.shape != (2,):
        raise InputError(f"{contract} For a metric of another library, let `score` give it as one number.")
    return found[0].item()


def _patients_means(values: Tensor, examples: Examples) -> Tensor:
    means = torch.zeros(len(examples.patients), dtype=torch.float64)
    return means.scatter_reduce_(0, examples.patient_of, values, "mean", include_self=False)
