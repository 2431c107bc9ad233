"""What commands may ask of a registered model, whichever release stored it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol

if TYPE_CHECKING:
    import numpy as np

Kind = Literal["icu-series", "scans", "images", "arrays"]


class RegisteredModel(Protocol):
    """A loaded model. Its methods raise ValueError for input that it was not trained on, and quote no value of it."""

    @property
    def kind(self) -> Kind:
        """What `predict` takes. "arrays" is any input that no command can make from files."""

    @property
    def settings(self) -> dict[str, Any]:
        """Its preprocessing and what else its kind records, with None for what an earlier format left out."""

    @property
    def config(self) -> dict[str, Any]:
        """The configuration that it was trained with."""

    @property
    def can_decode(self) -> bool: ...

    @property
    def can_synthesise(self) -> bool: ...

    def predict(self, model_input: Any, /) -> Any: ...

    def predict_with_outcome(self, rows: Any, /) -> tuple[Any, Any]:
        """An ICU model's latents, and the risk or prediction that its setting `output` names."""

    def decode(self, latents: "np.ndarray", /) -> "np.ndarray":
        """From (N, steps, Z) to (N, steps, variables), in the model's own scaling."""

    def synthesise(
        self, image: "np.ndarray", spacing: "np.ndarray", phases: Sequence[float], pathology: str | None = None
    ) -> dict[str, "np.ndarray"]:
        """From a volume at ED, `image` and `mask` of (X, Y, slices, phases)."""
