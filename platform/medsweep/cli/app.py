"""The `medsweep` command."""

import os

from medsweep.cli import data_commands, model_commands, study_commands, sweep_commands
from medsweep.cli.doctor import command as doctor_command
from medsweep.cli.exits import new_app, run_and_exit
from medsweep.cli.starter import project

app = new_app()
app.command()(project.init)
app.command()(data_commands.prepare)
app.command()(data_commands.simulate)
app.command("list")(sweep_commands.list_sweeps)
app.command()(sweep_commands.status)
app.command()(sweep_commands.report)
app.command()(study_commands.compare)
app.command()(study_commands.export)
app.command()(sweep_commands.sync)
app.command()(sweep_commands.clean)
app.command()(study_commands.delete)
app.command()(sweep_commands.ui)
app.command()(model_commands.predict)
app.command()(model_commands.evaluate)
app.command()(doctor_command.doctor)


@app.callback(no_args_is_help=True)
def about() -> None:
    """Prepare data, follow sweeps and use their models. To start a sweep, run its script in sweeps/."""


def main() -> None:
    # Arrow's own allocator reserves a gibibyte at once, which counts against a cluster's `ulimit -v`.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    run_and_exit(app)
