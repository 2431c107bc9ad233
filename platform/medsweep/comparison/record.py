"""What each cell of a comparison trains, and with which settings."""

from collections.abc import Sequence

from medsweep.comparison.cells import Cell
from medsweep.pages import blocks
from medsweep.pages.blocks import Table
from medsweep.report.rows import named_settings
from medsweep.space.configs import config_values
from medsweep.storage.openings import count_test_openings


def record_tables(cells: Sequence[Cell]) -> list[Table]:
    sweeps: list[list[blocks.Cell]] = []
    settings: list[list[blocks.Cell]] = []
    for cell in cells:
        data, budget = cell.plan.data.manifest, cell.plan.budget
        key = cell.condition, cell.method, f"{data.name} ({data.digest[:8]})"
        sweeps.append([*key, budget.steps, budget.seeds, count_test_openings(data.digest), cell.created.name])
        settings.append([*key, cell.tuned_by.created.name if cell.tuned_by else None, _own_settings(cell)])
    named = "condition", "method", "data"
    return [
        Table(
            "cells",
            "Each cell is a sweep, which `medsweep status` and MLflow show.",
            [*named, "steps", "seeds", "test openings", "sweep"],
            sweeps,
        ),
        Table("settings", "Each cell's settings.", [*named, "tuned by", "not the default"], settings),
    ]


def _own_settings(cell: Cell) -> str:
    defaults, values = config_values(cell.plan.recipe.config()), config_values(cell.plan.sample_config(0))
    return named_settings({name: value for name, value in values.items() if value != defaults[name]})
