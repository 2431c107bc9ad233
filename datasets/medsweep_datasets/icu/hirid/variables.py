"""The paper's variables. Raw ids, ranges and durations are from the HiRID-ICU-Benchmark (Yèche et al., 2021)."""

from dataclasses import replace
from typing import NamedTuple

from medsweep_datasets.icu.preprocessing import Grid, Variable


class Measurement(NamedTuple):
    unit: str
    low: float
    high: float
    ids: tuple[int, ...]


class Drug(NamedTuple):
    unit: str
    dose_minutes: int  # over which a single dose is spread
    ids: tuple[int, ...]
    is_flag: bool = False  # 1 while it is given, whatever its rate


MEASUREMENTS = {
    "vm1": Measurement("heart rate, /min", 0, 300, (200,)),
    "vm3": Measurement("invasive systolic pressure, mmHg", 10, 300, (100,)),
    "vm4": Measurement("invasive diastolic pressure, mmHg", 10, 175, (120,)),
    "vm5": Measurement("mean arterial pressure, mmHg", 10, 200, (110,)),
    "vm13": Measurement("cardiac output, l/min", 1, 20, (1000,)),
    "vm20": Measurement("SpO2, %", 10, 100, (4000, 8280)),
    "vm28": Measurement("RASS", -5, 4, (15001565,)),
    "vm62": Measurement("peak inspiratory pressure, cmH2O", 5, 100, (3110,)),
    "vm136": Measurement("arterial lactate, mmol/l", 0, 15, (24000524,)),
    "vm146": Measurement("venous lactate, mmol/l", 0, 15, (24000485, 24000732)),
    "vm172": Measurement("INR", 0, 8, (24000567,)),
    "vm174": Measurement("serum glucose, mmol/l", 0, 60, (20005110, 24000523, 24000585)),
    "vm176": Measurement("C-reactive protein, mg/l", 0, 600, (20002200,)),
}
DRUGS = {
    "pm41": Drug("dobutamine, mg/min", 5, (426,)),
    "pm42": Drug("milrinone, mg/min", 5, (1000441,)),
    "pm43": Drug("levosimendan, mg/min", 12 * 60, (1000606,)),
    "pm44": Drug("theophylline, mg/min", 60, (1000267, 1000698, 1000706, 1000707)),
    "pm87": Drug(
        "non-opioid analgesics, 0 or 1",
        6 * 60,
        (225, 275, 1000471, 1000472, 1000473, 1000489, 1000490, 1000605, 1000632, 1000683, 1000858, 1000900),
        is_flag=True,
    ),
}
CONCEPTS = {
    "cardiovascular": ("vm1", "vm3", "vm4", "vm5", "vm13"),
    "lungs": ("vm20", "vm62"),
    "sedation": ("vm28",),
    "glucose": ("vm174",),
    "clotting": ("vm172",),
    "metabolic": ("vm136", "vm146"),
    "inflammation": ("vm176",),
    "heart medication": ("pm41", "pm42", "pm43", "pm44"),
    "pain medication": ("pm87",),
}

RANGED_GRID = Grid(
    variables=(
        *(Variable(name, unit, low, high) for name, (unit, low, high, _) in MEASUREMENTS.items()),
        *(
            Variable(name, drug.unit, low=0, scale="none" if drug.is_flag else "standard")
            for name, drug in DRUGS.items()
        ),
    ),
    step_minutes=5,
)
# The imputed stage has no ranges: the publisher has cleaned it, and fills gaps with defaults outside them.
GRID = replace(RANGED_GRID, variables=tuple(Variable(v.name, v.unit, scale=v.scale) for v in RANGED_GRID.variables))
