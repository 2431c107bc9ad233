"""The disentanglement scores of the DGP-VAE paper."""

from medsweep_models.autoencoding.model import Encode
from medsweep_models.autoencoding.sample import Sample
from medsweep_models.metrics.dci import dci
from medsweep_models.metrics.mig import mig
from medsweep_models.metrics.modularity import modularity
from medsweep_models.metrics.sap import sap
from medsweep_models.protocols.exact import Findings


def exact_scores(encode: Encode, fitted_on: Sample, held_out: Sample, grouped: bool) -> Findings:
    """MIG has no form for concepts, so `grouped` leaves it out. One channel alone has no score at all."""
    from medsweep_models.autoencoding.pictures import exact_importance_picture  # late: it needs Matplotlib

    codes, factors = fitted_on.codes(encode)[0].cpu(), fitted_on.factors.cpu()
    test_codes, test_factors = held_out.codes(encode)[0].cpu(), held_out.factors.cpu()
    if codes.shape[1] < 2:
        return Findings({})
    groups = fitted_on.concepts if grouped else None
    trees = dci(codes, factors, test_codes, test_factors, groups=groups)
    metrics = {
        "disentanglement": trees.disentanglement,
        "completeness": trees.completeness,
        "informativeness": trees.informativeness,
        **({} if grouped else {"mig": mig(codes, factors)}),
        "modularity": modularity(codes, factors, groups=groups),
        "sap": sap(codes, factors, test_codes, test_factors, groups=groups),
    }
    return Findings(metrics, {"importance_exact": exact_importance_picture(trees.importance, fitted_on, len(codes))})
