"""`medsweep predict` for a registered ICU model: raw files in, latents.csv out."""

import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from medsweep_datasets.errors import blaming
from medsweep_datasets.icu.model_input import model_inputs
from medsweep_datasets.icu.source import IcuSource
from medsweep_datasets.raw.export import to_spreadsheet_csv


def predict(source: IcuSource, model: Any, raw: Path, out: Path, progress: Callable[[str, int], None]) -> list[str]:
    """`model` is a registered model's wrapper. Returns what to tell the user."""
    dropped: Counter[str] = Counter()
    stays = 0
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out) as scratch:
        partial = Path(scratch, "latents.csv")
        with partial.open("w", encoding="utf-8") as file:
            for rows in model_inputs(source, raw, dropped):
                with blaming(str(raw)):
                    latents = model.predict(rows)
                file.write(to_spreadsheet_csv(latents, header=not stays))
                stays += rows["stay"].nunique()
                progress("stays encoded", stays)
        partial.replace(out / partial.name)
    left_out = [f"Left out {count:,} {reason}" for reason, count in (+dropped).items()]
    return [*left_out, f"Wrote the latents of {stays:,} stays to {out / partial.name}"]
