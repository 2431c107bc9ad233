"""What a sweep has logged to the home's MLflow, read in the same way for ours and for a peer's."""

from mlflow.entities import Metric

from medsweep.tracking.tracker import open_client


def validation_histories() -> list[list[Metric]]:
    """Of each trial. A parent run only repeats its winner's score."""
    client = open_client()
    runs = client.search_runs(
        [experiment.experiment_id for experiment in client.search_experiments()], max_results=50_000
    )
    parents = {run.data.tags.get("mlflow.parentRunId") for run in runs}
    trials = (run.info.run_id for run in runs if run.info.run_id not in parents)
    return [client.get_metric_history(trial, "validation_auroc") for trial in trials]
