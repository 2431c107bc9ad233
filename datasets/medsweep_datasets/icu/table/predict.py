"""`medsweep predict` for a model of a user's table, which has no publisher's files to read."""

from functools import partial

from medsweep_datasets.icu import predict as icu

predict = partial(icu.predict, None)
