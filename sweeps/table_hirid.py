"""The DGP-VAE paper's tables on HiRID (Bing et al., 2021): DGP-VAE against Ada-GVAE."""

from dataclasses import replace

import adagvae_hirid
import dgpvae_hirid

from medsweep import Comparison, Condition

PUBLISHED = {  # DGP-VAE, Ada-GVAE
    "disentanglement": ("0.325 ± 0.013", "0.133 ± 0.005"),
    "completeness": ("0.358 ± 0.013", "0.185 ± 0.007"),
    "series_auroc": ("0.769 ± 0.010", "0.684 ± 0.019"),
    "modularity": ("0.873 ± 0.005", "0.790 ± 0.010"),
    "sap": ("0.066 ± 0.007", "0.022 ± 0.002"),
}
# Without the further inputs, the outcome loss and the rotation of our own sweep.
AS_PUBLISHED = replace(dgpvae_hirid.sweep, space={})
METHODS = {"DGP-VAE": AS_PUBLISHED, "Ada-GVAE": adagvae_hirid.sweep}

comparison = Comparison(
    methods=METHODS,
    conditions={"8 latents": Condition(["hirid"], {"latent_dim": 8})},
    seeds={"quick": 2, "full": 10},
    measures=["auroc", "dci_estimate", *PUBLISHED],
    published={
        measure: {method: {"8 latents": figure} for method, figure in zip(METHODS, figures, strict=True)}
        for measure, figures in PUBLISHED.items()
    },
    differences=[
        "The published figures are on HiRID, and their ± is a standard error where ours is a standard deviation.",
        "The paper's code splits series at random, trains on its test series too, and scales by all the data. "
        "We split by patient and fit everything on the training patients, so its figures are no target for ours.",
        "Its Ada-GVAE uses a variance where a standard deviation belongs. Ours does not.",
        "The paper's latents look ahead within a window. Those that we score use only the past.",
        "auroc and dci_estimate are our own measures. series_auroc is the paper's SVM, on one series of each stay: "
        "the last before the prediction time.",
    ],
)

if __name__ == "__main__":
    comparison.main()
