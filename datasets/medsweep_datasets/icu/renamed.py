"""A model's variable under another name, which the model would take for one that was never measured."""

import shlex
from collections.abc import Collection

from medsweep_datasets.errors import InputError


def refuse_renamed(
    path: object, absent: Collection[str], unknown: Collection[str], advice: str = "", missing: Collection[str] = ()
) -> None:
    """`absent` are the model's variables that the input lacks, and `unknown` the input's that the model lacks.

    `missing` are those absent ones that must be ignored by name too, as a wide table's are.
    """
    if absent and unknown:
        raise InputError(
            f"{path} has no value of the model's {', '.join(absent)}, and has {', '.join(unknown)}, which the model "
            f"does not know. {advice}Rename any that is one of the model's. Leave out the others with:\n"
            f"  {ignore_flags([*unknown, *missing])}"
        )


def ignore_flags(names: Collection[str]) -> str:
    return " ".join(f"--ignore {shlex.quote(name)}" for name in names)
