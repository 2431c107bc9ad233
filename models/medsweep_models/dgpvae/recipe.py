from dataclasses import fields

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.stays import KIND
from medsweep_models.dgpvae.baselines import raw_inputs, untrained_encoder
from medsweep_models.dgpvae.config import Config
from medsweep_models.dgpvae.mortality import STATISTICS, probe_steps
from medsweep_models.dgpvae.packed.pack import PACKING
from medsweep_models.dgpvae.trial import PlainTrial
from medsweep_models.dgpvae.windows import window_of
from medsweep_models.protocols.inference import Inference
from medsweep_models.protocols.recipe import Baseline, Objective, Recipe
from medsweep_models.replicas import require_even_shares


def check(config: Config, data: Shards) -> None:
    manifest = data.manifest
    if manifest.kind != KIND:
        raise InputError(f"DGP-VAE trains on ICU time series, and {manifest.name} holds {manifest.kind}.")
    for split, counts in manifest.counts.items():
        for outcome in ("deaths", "survivors"):
            if not counts[outcome]:
                raise InputError(
                    f"The {split} split of {manifest.name} has no {outcome}, so the mortality probe has "
                    "nothing to tell apart. Check the outcomes table, or prepare more stays."
                )
    if window_of(config, data) > (longest := manifest.counts["train"]["longest stay"]):
        raise InputError(f"A window has {window_of(config, data)} steps, and the longest training stay {longest}.")
    if probe_steps(config, data) < 1:
        raise InputError(f"probe_hours={config.probe_hours} is shorter than one step of {manifest.name}.")
    if config.probe_hours and probe_steps(config, data) > longest:
        raise InputError(f"probe_hours={config.probe_hours:g} is longer than any training stay of {manifest.name}.")


def check_workers(config: Config, workers: int) -> None:
    require_even_shares(config.batch_size, workers)


def inference(trial: PlainTrial) -> Inference:
    # Late, so that training and the benchmarks do without pandas.
    from medsweep_models.dgpvae import inference

    return inference.inference(trial)


RECIPE = Recipe(
    name="dgpvae",
    config=Config,
    objectives=tuple(Objective(name, "max", statistic) for name, statistic in STATISTICS.items()),
    build=PlainTrial,
    check=check,
    check_workers=check_workers,
    packing=PACKING,
    paper={field.name: field.default for field in fields(Config) if field.name not in ("precision", "probe_hours")},
    task=("probe_hours",),
    baselines=(Baseline("untrained encoder", untrained_encoder), Baseline("raw inputs", raw_inputs, seeded=False)),
    inference=inference,
)
