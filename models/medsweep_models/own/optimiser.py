"""A trial's updates: AdamW at a constant rate or the user's optimiser and scheduler, with float16's loss scaling."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from medsweep_datasets import InputError
from medsweep_models.own.optimiser_state import as_tensors, from_tensors
from medsweep_models.own.parts import Parts, named
from medsweep_models.protocols.trial import State
from medsweep_models.training.adam_state import adam_state, load_adam_state
from medsweep_models.training.replicas import Replicas

Terms = dict[str, Tensor]
Shares = Sequence[tuple[float, Callable[[], Terms]]]  # a batch's parts: each one's share of it, and its loss


class Optimiser:
    """`steps` is the trial's length. With `scales`, the loss is scaled so that float16's gradients do not underflow."""

    def __init__(
        self, parts: Parts, model: nn.Module, config: Any, steps: int | None, scales: bool, replicas: Replicas
    ) -> None:
        self._parts, self._model, self._config, self._steps, self._replicas = parts, model, config, steps, replicas
        self._build()
        self.trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self._scaler = torch.amp.GradScaler(next(model.parameters()).device.type) if scales else None
        closure = inspect.signature(self._optimiser.step).parameters.get("closure")
        self._needs_closure = closure is not None and closure.default is closure.empty
        self._scores: list[float] = []  # that the scheduler has been given
        if parts.optimiser:
            self._require_usable()

    @property
    def follows_scores(self) -> bool:
        return isinstance(self._scheduler, ReduceLROnPlateau)

    def update(self, shares: Shares) -> Terms:
        """Returns the loss terms from before it."""
        if self._needs_closure:
            found: list[Terms] = []

            def closure() -> Tensor:
                found.append(self._backward(shares))
                self._replicas.average([loss := found[-1]["loss"].clone()])
                return loss

            self._optimiser.step(closure)
            terms = found[0]
        else:
            terms = self._backward(shares)
            if self._scaler:
                self._scaler.unscale_(self._optimiser)
                self._scaler.step(self._optimiser)
                self._scaler.update()
            else:
                self._optimiser.step()
        if self._scheduler is not None and not self.follows_scores:
            self._scheduler.step()
        return terms

    def follow(self, score: float) -> None:
        self._scores.append(score)
        self._scheduler.step(score)

    def state(self) -> State:
        """A scheduler's state is the steps and scores that it has seen, which rebuild it whatever objects it holds."""
        own = {"scaler": self._scaler.state_dict()} if self._scaler else {}
        if self._parts.optimiser:
            return as_tensors(own | {"optimiser": self._optimiser.state_dict(), "scores": self._scores})
        return adam_state(self._optimiser, self.trained.items()) | (as_tensors(own) if own else {})

    def load(self, state: State, steps: int) -> None:
        """After the weights."""
        if self._scaler:
            self._scaler.load_state_dict(from_tensors(state)["scaler"])
        if not self._parts.optimiser:
            load_adam_state(self._optimiser, self.trained.items(), state, steps)
            return
        stored = from_tensors(state)
        self._build()
        self._scores = stored["scores"]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Detected call of")  # that the optimiser has not stepped first
            for given in [(score,) for score in self._scores] if self.follows_scores else [()] * steps:
                if self._scheduler is not None:
                    self._scheduler.step(*given)
        self._optimiser.load_state_dict(stored["optimiser"])

    def _backward(self, shares: Shares) -> Terms:
        weights, total = self.trained.values(), Terms()
        for weight in weights:
            weight.grad = None
        for share, compute in shares:
            terms = compute() if share == 1 else {name: share * term for name, term in compute().items()}
            if not terms["loss"].requires_grad:
                raise InputError(f"{named('loss', self._parts.loss)} gave a loss with no gradient. Is it detached?")
            (self._scaler.scale(terms["loss"]) if self._scaler else terms["loss"]).backward()
            total |= {name: total[name] + x.detach() if name in total else x.detach() for name, x in terms.items()}
        if self._replicas.count > 1 or not self._parts.optimiser:
            # A weight that this step did not use gets zeros, so that all ranks and Adam's counts keep in step.
            for weight in weights:
                weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad.contiguous()
            self._replicas.average([weight.grad for weight in weights if weight.grad is not None])
        return total

    def _build(self) -> None:
        config, new = self._config, self._parts.optimiser
        if new is None:
            weights = [weight for weight in self._model.parameters() if weight.requires_grad]
            given: Any = torch.optim.AdamW(weights, config.learning_rate, weight_decay=weight_decay_of(config))
        elif self._steps is None:
            raise InputError("This recipe's optimiser needs the trial's length. Build it from recipe.given(steps=...).")
        else:
            given = new(self._model.get_submodule("network"), config, self._steps)
        pair = tuple(given) if isinstance(given, tuple | list) else (given, None)
        is_scheduler = (
            len(pair) == 2 and (pair[1] is None or hasattr(pair[1], "step")) and not hasattr(pair[1], "zero_grad")
        )
        if not (is_scheduler and isinstance(pair[0], torch.optim.Optimizer)):
            raise InputError(f"{named('optimiser', new)} must give one optimiser, or (optimiser, scheduler).")
        self._optimiser, self._scheduler = pair

    def _require_usable(self) -> None:
        source, objective = named("optimiser", self._parts.optimiser), self._parts.objective
        held = {weight for group in self._optimiser.param_groups for weight in group["params"]}
        if not held <= {*self._model.parameters()}:
            raise InputError(f"{source} trains weights that are not the network's, and a checkpoint would lose them.")
        if hasattr(self._optimiser, "eval"):
            raise InputError(f"{source} gave an optimiser with its own `eval`, which a trial would never call.")
        if self._needs_closure and self._scaler:
            raise InputError(f"{source} gave an optimiser that needs a closure, which float16 cannot have.")
        if self._steps and (total := getattr(self._scheduler, "total_steps", self._steps)) < self._steps:
            raise InputError(f"{source} gave a schedule of {total:,} steps, and a trial has {self._steps:,}.")
        if self.follows_scores and self._scheduler.mode != objective.direction:
            raise InputError(
                f"{source} gave a ReduceLROnPlateau, which gets {objective.name} on validation after each epoch. "
                f'Give it mode="{objective.direction}".'
            )


def weight_decay_of(config: Any) -> float:
    return getattr(config, "weight_decay", 0.0)
