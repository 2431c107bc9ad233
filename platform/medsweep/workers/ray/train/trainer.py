"""A trainer that asks the autoscaler for no least size of the cluster.

Ray Train's does, and the autoscaler then keeps any node that would meet it, even an idle one beside the busy ones.
A group has its room before it starts, and its ranks hold their own nodes.
"""

from typing import Any

from ray.train import Result
from ray.train.v2._internal.execution.scaling_policy import FixedScalingPolicy
from ray.train.v2.torch.torch_trainer import TorchTrainer


class _NoLeastSize(FixedScalingPolicy):
    def _get_num_workers_for_resource_request(self) -> int:
        return 0


class GroupTrainer(TorchTrainer):
    def _initialize_and_run_controller(self, **parts: Any) -> Result:
        parts["scaling_policy"] = _NoLeastSize(parts["scaling_policy"].scaling_config)
        return super()._initialize_and_run_controller(**parts)
