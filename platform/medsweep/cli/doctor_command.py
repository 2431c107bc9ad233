from textwrap import indent

from medsweep.display.console import say
from medsweep.errors import SweepError


def doctor() -> None:
    """Check Ray, GPUs, the storage, the DVC remote, MLflow and Redis, from here and from each worker node."""
    from medsweep.cli.data_option import dvc_repositories
    from medsweep.doctor.rounds import examine

    faults = 0
    for machine, findings in examine(dvc_repositories()):
        say(f"From {machine}:")
        for finding in findings:
            heading = f"  {'ok' if finding.is_sound else 'FAULT':6}{finding.subject:12}"
            say(heading + indent(finding.text, " " * len(heading)).lstrip())
            faults += not finding.is_sound
    if faults:
        raise SweepError(f"Faults found: {faults}.")
