"""From a Dataset's items to batches."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from medsweep_datasets import InputError
from medsweep_models.own.inputs import Inputs, leaves, mapped

_IMAGE_KEYS = ("image", "label")  # as MONAI names them


class Batch(NamedTuple):
    patients: Sequence[str]  # of each example
    inputs: Inputs
    targets: tuple[Any, ...]

    def to(self, device: torch.device) -> "Batch":
        def moved(one: Any) -> Any:
            return one.to(device) if hasattr(one, "to") else one

        return Batch(self.patients, *mapped(moved, (self.inputs, self.targets)))


def plain(value: Any) -> Any:
    """An array as an ordinary tensor, with floats as float32. Anything else stays as it is."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        value = torch.from_numpy(np.ascontiguousarray(value))
    if not isinstance(value, Tensor):
        return value
    value = value if type(value) is Tensor else value.as_subclass(Tensor)
    return value.float() if value.is_floating_point() else value


def collated(items: Sequence[Any], patients: Sequence[str] | None, source: str) -> list[Batch]:
    """A batch for each size of example, since padding would change what a network sees. An item may be a list of
    examples, such as crops. Without `patients`, each example starts with its own."""
    examples = []
    for place, item in enumerate(items):
        is_several = type(item) is list and all(isinstance(one, tuple | dict) for one in item)
        for one in item if is_several else [item]:
            parts = _parts(one, patients is None, source)
            examples.append((patients[place], *parts) if patients else (_patient(parts[0], source), *parts[1:]))
    try:
        return [_stacked(examples)]
    except TypeError:
        kinds = ", ".join(dict.fromkeys(type(one).__name__ for example in examples for one in leaves(example[1:])))
        raise InputError(f"{source} gave a Dataset whose items hold {kinds}, which cannot be batched.") from None
    except RuntimeError:
        of_size = defaultdict(list)
        for example in examples:
            of_size[tuple(getattr(one, "shape", ()) for one in leaves(example[1:]))].append(example)
        return [_stacked(alike) for alike in of_size.values()]


def as_batch(given: Any, patients: Sequence[str] | None, source: str) -> Batch:
    """From what the user's own `collate_fn` gave."""
    parts = _parts(given, patients is None, source)
    if patients is None:
        patients, parts = [_patient(one, source) for one in parts[0]], parts[1:]
    inputs, *targets = mapped(plain, parts)
    return Batch(patients, inputs, tuple(targets))


def _stacked(examples: list[tuple[Any, ...]]) -> Batch:
    inputs, *targets = mapped(plain, default_collate([example[1:] for example in examples]))
    return Batch([example[0] for example in examples], inputs, tuple(targets))


def _parts(example: Any, starts_with_id: bool, source: str) -> tuple[Any, ...]:
    if isinstance(example, tuple | list) and len(example) > starts_with_id:
        return tuple(example)
    if not starts_with_id and isinstance(example, Tensor | np.ndarray):
        return (example,)
    if not starts_with_id and isinstance(example, Mapping) and _IMAGE_KEYS[0] in example:
        return tuple(example[key] for key in _IMAGE_KEYS if key in example)
    raise _no_example(source, f"a {type(example).__name__}")


def _patient(given: Any, source: str) -> str:
    one = given.item() if isinstance(given, Tensor | np.ndarray | np.generic) and not given.ndim else given
    if not isinstance(one, str | int):
        raise _no_example(source, f"a {type(given).__name__} where the id should be")
    return str(one)


def patient_id(given: Any, source: str) -> str:
    """7.0 is the patient 7, as pandas gives a column of whole numbers that has had a gap."""
    one = given.item() if isinstance(given, Tensor | np.generic) else given
    if one is None or (isinstance(one, float) and not one.is_integer()):
        raise InputError(f"{source} gave a patient's id that is missing, or a fraction. The ids must come first.")
    return str(int(one) if isinstance(one, float) else one)


def _no_example(source: str, found: str) -> InputError:
    return InputError(
        f"{source} gave a Dataset with {found}. Each item must be (patient id, input, *targets). Or give "
        '`(patient_ids, dataset)`, whose items are (input, *targets) or a dict of "image" and "label".'
    )
