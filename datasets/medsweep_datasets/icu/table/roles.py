"""Signs that a column is an id or an outcome, and so no input."""

import re

import numpy as np
import pandas as pd

from medsweep_datasets.raw.names import words_of

_BEYOND_CHANCE = 4  # standard errors

_ID_WORD = "(id|no|nr|num|number|key|code)"
_PERSON = "(patient|pat|pt|subject|subj|person)"
_PATIENT = re.compile(rf"(.* )?(mrn( {_ID_WORD})?|(unique)?pid|{_PERSON} ?{_ID_WORD})|patient|subject")
_ID = re.compile(rf"(.* )?{_ID_WORD}|.*(stay|adm|visit|encounter|case|record)id")
_OUTCOME = re.compile("died|dead|death|mortality|expire|outcome|label")
_KNOWN_AT_THE_END = re.compile(r"surviv|disch|\blos\b|length of stay|readmi")


def names_a_patient(name: str) -> bool:
    return bool(_PATIENT.fullmatch(" ".join(words_of(name))))


def names_an_outcome(name: str) -> bool:
    return bool(_OUTCOME.search(name.lower()))


def names_a_later_fact(name: str) -> bool:
    return names_an_outcome(name) or bool(_KNOWN_AT_THE_END.search(" ".join(words_of(name))))


def is_an_id(name: str, values: pd.Series) -> bool:
    """`values` has one for each stay."""
    is_varied = values.nunique() > max(2, len(values) / 20)
    return names_a_patient(name) or (is_varied and bool(_ID.fullmatch(" ".join(words_of(name)))))


def tells_the_outcome(values: pd.Series, labels: pd.Series, auroc: float) -> bool:
    """Whether these values alone reach that AUROC, well beyond chance. Both are by stay.

    A label that is a number counts as above its median or not.
    """
    is_high = labels > (0 if labels.isin([0, 1]).all() else labels.median())
    high, low = int(is_high.sum()), int((~is_high).sum())
    if not high or not low:
        return False
    ranks = values.reindex(labels.index).rank(na_option="top")
    lead = abs((ranks[is_high].mean() - (high + 1) / 2) / low - 0.5)
    error = np.sqrt((len(labels) + 1) / (12 * high * low))
    return bool(lead >= max(auroc - 0.5, _BEYOND_CHANCE * error))
