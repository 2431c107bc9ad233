"""The report that a finished sweep keeps in its own folder."""

import json

from medsweep.garbage import without_collections
from medsweep.journal.state import SweepState
from medsweep.storage.folder import Folder
from medsweep.storage.layout import REPORT

STAMP_FILE = ".stamp"


def store_report(sweep: Folder, state: SweepState) -> bool:
    """Returns False if the stored one is still up to date."""
    stored, stamp = sweep / REPORT, _stamp(state)
    if stored.exists(STAMP_FILE) and stored.read(STAMP_FILE) == stamp:
        return False
    with without_collections():  # late, since Matplotlib and SciPy take seconds
        from medsweep.pages.files import files_of
        from medsweep.report.build import report_page

    files = files_of(report_page(state))
    sweep.delete(REPORT)
    for name, content in {**files, STAMP_FILE: stamp}.items():
        stored.write(name, content)
    return True


def _stamp(state: SweepState) -> bytes:
    trials = sum(len(t.reports) + len(t.measurements) + t.has_figures for t in state.trials.values())
    return json.dumps([trials, [result.time for result in state.results.values()], state.model_uri]).encode()
