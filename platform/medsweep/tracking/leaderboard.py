"""A sweep's saved view in MLflow's pages: its trials in order, their swept settings as columns, and charts.

The pages read it from a tag of the experiment. Its form is theirs, and a test in a browser guards it.
"""

import json
from typing import Any

from medsweep.journal.state import SweepState
from medsweep.tracking.content import STANDING, milliseconds, parameters, score_key

_MOST_SETTINGS = 12
_MOST_TRIALS_IN_A_CHART = 100
_NARROWEST, _LETTER_WIDTH, _PADDING = 100, 8, 40  # of a column, in pixels


def view_tag(state: SweepState) -> str:
    return f"mlflow.sharedViewState.{state.created.id}"


def saved_view(state: SweepState) -> str:
    objective, settings = score_key(state, "validation", state.objective), _setting_keys(state)
    columns = [f"metrics.`{objective}`", f"metrics.`{score_key(state, 'test', state.objective)}`"]
    columns += ["tags.`winner`", "tags.`rung`", "tags.`state`", *(f"params.`{key}`" for key in settings)]
    conditional = [name for name in state.created.swept if any(name not in t.settings for t in state.search_trials)]
    curves = {"type": "LINE", "metricKey": objective, "xAxisKey": "step", "scaleType": "linear", "lineSmoothness": 0}
    # MLflow colours the lines by the last metric, and leaves out a run that lacks any axis.
    axes = [key for key in settings if key not in conditional]
    parallel = {"type": "PARALLEL", "selectedParams": axes, "selectedMetrics": [objective], "showAllRuns": True}
    has_search = bool(state.search_trials)  # a comparison's cell has only seeds
    view = {
        "searchFilter": f"tags.sweep = '{state.created.name}'" + " and tags.stage != 'confirm'" * has_search,
        "orderByKey": f"metrics.`{STANDING}`",
        "orderByAsc": False,
        "selectedColumns": columns,
        "columnOrder": ["attributes.`Run Name`", *columns],
        "columnWidths": {
            column: max(_NARROWEST, _LETTER_WIDTH * len(column.split("`")[1]) + _PADDING) for column in columns
        },
        "runsHiddenMode": "SHOW_ALL" if len(state.search_trials) <= _MOST_TRIALS_IN_A_CHART else "FIRST_20_RUNS",
        "compareRunCharts": [_chart(chart) for chart in [curves, *[parallel] * bool(axes)]],
        "compareRunSections": [{"uuid": "sweep", "name": "Sweep", "display": True, "isReordered": False, "columns": 2}],
        "isAccordionReordered": True,
    }
    created = milliseconds(state.created.time)
    return json.dumps({"name": state.created.name, "createdAt": created, "state": json.dumps(view)})


def _setting_keys(state: SweepState) -> list[str]:
    """As the trials' runs name them. A setting with a value for each channel shows its first."""
    keys = []
    for name in state.created.swept:
        settings = next((trial.settings for trial in state.search_trials if name in trial.settings), {})
        others = dict.fromkeys(settings.keys() - {name}, ())  # on which its key may depend
        keys += [key for key, _ in parameters({**settings, **others}) if key not in others][:1]
    return keys[:_MOST_SETTINGS]


def _chart(chart: dict[str, Any]) -> dict[str, Any]:
    return {"uuid": chart["type"], "metricSectionId": "sweep", "runsCountToCompare": _MOST_TRIALS_IN_A_CHART, **chart}
