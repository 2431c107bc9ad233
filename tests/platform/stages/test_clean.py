from medsweep.cli.app import main


def test_clean_frees_all_but_what_the_sweep_still_needs(run_sweep, command, home):
    def kept():
        return {folder.name for folder in (home.sweep_folder("s") / "checkpoints").iterdir()}

    flags = ["--name", "s", "--trials", 4, "--confirm", 1]
    run_sweep(*flags, "--no-test")
    untested = home.status("s")
    assert "Freed 0 bytes" not in command(main, "medsweep", "clean", "s").output
    assert kept() == {trial["id"] for trial in untested["confirmations"]}
    assert home.status("s") == untested

    run_sweep(*flags)
    command(main, "medsweep", "clean", "s")
    assert kept() == {home.status("s")["winner"]["model_trial"]}  # this recipe exports no model
    assert command(main, "medsweep", "clean", "other").status == 2
