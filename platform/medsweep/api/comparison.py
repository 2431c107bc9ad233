from medsweep.cli.comparison_script import run_comparison_script
from medsweep.comparison.spec import ComparisonSpec


class Comparison(ComparisonSpec):
    """A table for a paper: every method trains on every fold of every condition, and is tested there.

    methods: the first is tested against each other one. A method takes its sweep's fixed settings and its preset's
        steps. What that sweep would draw is set as in the recipe's paper, or else to its default.
    seeds: for each choice of `--preset`, which every method's sweep must have too.
    steps: for a preset in which all methods are to train equally long.
    measures: the metrics and exact scores to tabulate. By default, the first method's objective. One that is
        neither an objective nor a plain mean over patients needs an `Objective` here to get an interval.
    tuned_by: for a method, finished sweeps whose winner's settings it takes. A cell prefers one on its own fold.
    published: the figure to print beside ours, by measure, method and condition.
    differences: how this protocol differs from the published one.
    """

    def main(self) -> None:
        """Run as a command, with the command line's flags, and exit."""
        run_comparison_script(self)
