"""The sweep that speed is measured on: the paper's networks and inputs, and no heads."""

from dataclasses import replace

from ray import tune

from sweeps import dgpvae_hirid

shipped = dgpvae_hirid.sweep
space = {"beta": tune.loguniform(0.01, 8)}
space |= {name: shipped.space[name] for name in ("latent_dim", "length_scales", "posterior")}
sweep = replace(shipped, recipe=replace(shipped.recipe, readout=None), space=space)
sweep = replace(sweep, search="random", scheduler="stopping")  # so that the peers can train the same trials

if __name__ == "__main__":
    sweep.main()
