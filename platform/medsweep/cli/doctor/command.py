from pathlib import Path
from textwrap import indent

from medsweep.console import say
from medsweep.errors import SweepError


def doctor() -> None:
    """Check Ray, GPUs, the storage, the DVC remote, MLflow and Redis, from here and from each worker node."""
    from medsweep.cli.doctor.machines import examine
    from medsweep.data.resolve import dvc_repositories

    faults = 0
    for machine, findings in examine(dvc_repositories(Path.cwd())):
        say(f"From {machine}:")
        for finding in findings:
            heading = f"  {'ok' if finding.is_ok else 'FAULT':6}{finding.subject:12}"
            say(heading + indent(finding.text, " " * len(heading)).lstrip())
            faults += not finding.is_ok
    if faults:
        raise SweepError(f"Faults found: {faults}.")
