"""The source of a trial's network, for a registered model that ONNX cannot express or that is fine-tuned later."""

import ast
import json

from medsweep_models.own.trial import ModuleTrial
from medsweep_models.protocols.pretrained import Pretrained
from medsweep_models.source.extraction import with_future_first


def network_source(definitions: str | None, trial: ModuleTrial) -> str | None:
    """`definitions` are those of the network and its config, if they have any."""
    pretrained = trial.pretrained
    if definitions is None or (pretrained and pretrained.source is None):
        return None
    arguments = f"{trial.config!r}, {trial.examples('train').shape!r}"
    if pretrained:
        definitions, arguments = f"{definitions}\n{_stand_in(pretrained)}", f"{arguments}, pretrained=new_pretrained()"
    call = f"{trial.parts.network.__name__}({arguments})"
    return with_future_first(f"{definitions}\n\ndef new_network():\n    return {call}\n")


def _stand_in(pretrained: Pretrained) -> str:
    """A function that holds the pretrained model's own definitions, apart from the user's. Its weights come later."""
    about = json.dumps({"uri": pretrained.uri, "config": pretrained.config, "settings": pretrained.settings})
    ending = f"return types.SimpleNamespace(network=lambda weights=True: new_network(), **json.loads({about!r}))"
    module = ast.parse(f"def new_pretrained():\n    import json, types\n    {ending}")
    (function,) = module.body
    assert pretrained.source and isinstance(function, ast.FunctionDef)
    function.body[:0] = ast.parse(pretrained.source).body
    return ast.unparse(module)
