"""The networks of our own registered models, which are told apart by their kind and the names of their weights."""

from torch import Tensor

from medsweep_datasets.registered import RegisteredModel
from medsweep_datasets.scans.preprocessing import View


def source_of_ours(model: RegisteredModel, weights: dict[str, Tensor]) -> str | None:
    """Python whose `new_network()` builds the encoder, or the segmenter as a function from slices to logits."""
    config, settings, parts = model.config, model.settings, {name.partition(".")[0] for name in weights}
    is_dgpvae, is_vae = "length_scales" in config and "bands" in parts, {"body", "spread"} <= parts
    if model.kind == "icu-series" and is_dgpvae:
        static = weights["static.weight"].shape[1] if "static" in parts else 0
        call = f"Encoder(Config(**{config!r}), {len(settings['grid']['variables'])}, static={static})"
        return _source("from medsweep_models.dgpvae import Config, Encoder", call)
    if model.kind == "icu-series" and is_vae:
        call = f"IcuEncoder({config['latent_dim']}, {len(settings['grid']['variables'])})"
        return _source("from medsweep_models.vae.icu_networks import IcuEncoder", call)
    if model.kind == "images" and is_dgpvae:
        call = f"ImageDGPVAE(ImageConfig(**{config!r}), {settings['frame'][2]}).encoder"
        return _source("from medsweep_models.dgpvae import ImageConfig, ImageDGPVAE", call)
    if model.kind == "images" and is_vae:
        imports = "from types import SimpleNamespace\nfrom medsweep_models.vae.image_networks import ImageEncoder"
        return _source(imports, f"ImageEncoder(SimpleNamespace(**{config!r}), {settings['frame'][2]})")
    if model.kind == "scans" and "base_width" in config and "encoder" in parts:
        size, classes = View(**settings["view"]).size, len(settings["classes"])
        network, config_type, sizes = "UNet", "UNetConfig", f"{classes}"
        if "transformer" in parts:
            network, config_type, sizes = "SDTNet", "Config", f"{size}"
        elif "modality" in parts:
            network, config_type, sizes = "SDNet", "SDNetConfig", f"{size}, {classes}"
        definitions = f"from medsweep_models.sdtnet import {network}, {config_type}\n\n"
        definitions += f"class Logits({network}):\n    forward = {network}.segment"
        return _source(definitions, f"Logits({config_type}(**{config!r}), {sizes})")
    return None


def _source(definitions: str, call: str) -> str:
    return f"{definitions}\n\ndef new_network():\n    return {call}\n"
