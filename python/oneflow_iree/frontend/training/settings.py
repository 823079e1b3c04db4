"""What a training graph asks for. Each setting is followed, changes no result, or is refused.

They are read from the messages that OneFlow itself would hand to its compiler. So a subclass of an
optimizer or of a scheduler means here what it means to an nn.Graph.
"""

from __future__ import annotations

import importlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from oneflow_iree.frontend.capture.autograd import refuse_hook
from oneflow_iree.frontend.framework import import_oneflow
from oneflow_iree.frontend.sources import as_user_error
from oneflow_iree.frontend.training.optimizers import OPTIMIZERS, conf_of, kind_of
from oneflow_iree.frontend.training.schedules import SCHEDULES, kinds_in
from oneflow_iree.support.errors import Error

_FOLLOWED = ("train_conf", "num_gradient_accumulation_steps")
_WITHOUT_EFFECT = (
    *("job_name", "straighten_algorithm_tag_in_task_graph", "enable_compress_memory"),
    *("enable_fuse_model_update_ops", "enable_fuse_add_to_output", "enable_fuse_cast_scale"),
    *("enable_multi_tensor_update", "enable_fused_model_update_cast"),
    *("cudnn_conv_heuristic_search_algo", "mixed_precision_data_type"),
    # ZeRO and the automatic parallelism share work among ranks, and there is only one.
    *("optimizer_placement_optimization_mode", "optimizer_placement_optimization_threshold"),
    *("optimizer_placement_optimization_shard_restore_level", "enable_auto_parallel"),
    *("auto_parallel_computation_cost_ratio", "auto_parallel_wait_time"),
    *("enable_auto_parallel_trunk_algo", "enable_auto_parallel_sbp_collector"),
    "enable_auto_parallel_ignore_user_sbp_config",
)
_OF_TRAINING = ("optimizer_conf", "loss_scale_factor", "dynamic_loss_scale_policy")
_OF_A_GROUP = (
    *("variable_op_names", "base_learning_rate", "learning_rate_decay", "lr_scale", "clip_conf"),
    *OPTIMIZERS,
)
_AS_WRITTEN = {
    "enable_auto_mixed_precision": "config.enable_amp()",
    "indexed_slices_optimizer_conf": "add_optimizer(is_sparse=True)",
}
_KNOWN_OPTIMIZERS = "SGD, Adam, AdamW, RMSprop, Adagrad or Adadelta"


@dataclass(frozen=True)
class Settings:
    conf: Any
    """OneFlow's `TrainConf`. It has an `OptimizerConf` for each group."""
    parameters: Mapping[str, Any]
    """Those that are trained, by the graph's names for them."""
    l2: Mapping[str, float]
    """For each of them, the weight decay that is added to its gradient."""
    micro_batches: int

    @classmethod
    def of(cls, graph: Any, modules: Mapping[str, Any]) -> Settings:
        job, variables = _described(graph, modules)
        _check_fields(job, (*_FOLLOWED, *_WITHOUT_EFFECT))
        _check_fields(conf := job.train_conf, _OF_TRAINING)
        for group in conf.optimizer_conf:
            _check_group(group)
        _check_stages(graph)
        groups = Counter(x for y in conf.optimizer_conf for x in set(y.variable_op_names))
        trained = {x.name: tensor for tensor, x in variables.items() if x.name in groups}
        if not trained:
            raise Error("the graph has nothing to train: no optimizer's parameter requires grad")
        for name, tensor in trained.items():
            _check_parameter(name, tensor, groups[name])
        import_oneflow()._oneflow_internal.EmptyCache()  # It would keep the memory of those checks.
        l2 = {x.name: x.l2 for x in variables.values()}
        return cls(conf, trained, l2, max(job.num_gradient_accumulation_steps, 1))

    @property
    def scaler(self) -> Any:
        """The policy of a `GradScaler`, or None."""
        is_dynamic = self.conf.HasField("dynamic_loss_scale_policy")
        return self.conf.dynamic_loss_scale_policy if is_dynamic else None

    def slots(self) -> Iterator[tuple[str, Any, float]]:
        """The name of each slot, its parameter, and the number that fills it at first."""
        for group in self.conf.optimizer_conf:
            for name in dict.fromkeys(group.variable_op_names):
                for slot, number in slots_of(group, name).items():
                    yield slot, self.parameters[name], number


def slots_of(group: Any, parameter: str) -> dict[str, float]:
    slots = OPTIMIZERS[kind_of(group)].slots(conf_of(group))
    return {f"{parameter}-{slot}": number for slot, number in slots.items()}


def _described(graph: Any, modules: Mapping[str, Any]) -> tuple[Any, dict[Any, Any]]:
    """The job's message, and each parameter's `VariableConfig`. The graph stays as it is."""
    if graph.is_compiled:  # Its first call has fixed them.
        return graph.config.proto, graph._variables_conf
    internals = importlib.import_module("oneflow.nn.graph.optimizer")
    job, variables = type(graph.config.proto)(), dict[Any, Any]()
    job.CopyFrom(graph.config.proto)
    if graph._variables_conf:  # From a first call that failed.
        job.train_conf.ClearField("optimizer_conf")
    for prefix, module in modules.items():
        for name, tensor in module.named_parameters(prefix):
            variables.setdefault(tensor, internals.VariableConfig(name))
    with as_user_error("setting up the graph's optimizers"):
        if graph._grad_scaler is not None:
            graph._grad_scaler._generate_conf_for_graph(job.train_conf)
        for entry in graph._opts:
            _check_entry(entry, variables)
            internals.OptDict(entry).generate_optimizer_and_variable_configs(job, variables)
    return job, variables


def _check_entry(entry: Mapping[str, Any], variables: Collection[Any]) -> None:
    optimizer, schedulers = entry["optim"], [entry["lr_sch"]] if "lr_sch" in entry else []
    for scheduler in schedulers:
        schedulers += getattr(scheduler, "schedulers", ())
    for part in (optimizer, *schedulers):
        if not hasattr(part, "_generate_conf_for_graph"):
            raise Error(f"an nn.Graph cannot use {type(part).__name__}, which works only in eager")
    if any(x not in variables for group in optimizer.param_groups for x in group.parameters):
        raise Error(
            f"a parameter of the {type(optimizer).__name__} optimizer belongs to none of the "
            "graph's modules; make its module an attribute of the graph"
        )


def _check_fields(message: Any, known: Collection[str]) -> None:
    default = type(message)()
    for field, value in message.ListFields():
        if field.name not in known and value != getattr(default, field.name):
            setting = _AS_WRITTEN.get(field.name, f"the graph's setting '{field.name}'")
            raise Error(f"{setting} cannot be followed in a compiled step; leave it out")


def _check_group(group: Any) -> None:
    if (kind := kind_of(group)) not in OPTIMIZERS:
        name = kind.removesuffix("_conf").upper()
        raise Error(f"the optimizer {name} cannot be compiled; use {_KNOWN_OPTIMIZERS}")
    _check_fields(group, (*_OF_A_GROUP, *["weight_decay_conf"] * (kind == "adam_conf")))
    _check_fields(group.weight_decay_conf, ["weight_decay_rate"])
    _check_fields(group.adam_conf, ("beta1", "beta2", "epsilon", "do_bias_correction", "amsgrad"))
    for schedule in kinds_in(group.learning_rate_decay):
        if schedule not in SCHEDULES:
            raise Error(f"the learning rate's schedule '{schedule}' cannot be compiled")


def _check_stages(graph: Any) -> None:
    """A stage's number and checkpointing change no result. A placement moves tensors."""
    kind = import_oneflow().nn.graph.GraphModule
    proxies = list(graph._blocks.values())
    for proxy in proxies:
        proxies += [x for x in proxy._modules.values() if x is not None]
        if (block := proxy.to(kind)).stage_placement is not None:
            raise Error(
                f"set_stage() gives '{block.name_prefix}{block.name}' a placement, but a compiled "
                "step runs on one device; leave the placement out"
            )


def _check_parameter(name: str, tensor: Any, groups: int) -> None:
    flow = import_oneflow()
    if groups > 1:
        raise Error(f"the parameter '{name}' is in {groups} groups; put it in one")
    if tensor.dtype not in (flow.float32, flow.float64):
        dtype = str(tensor.dtype).removeprefix("oneflow.")
        raise Error(f"the parameter '{name}' is {dtype}; only float32 and float64 can be trained")
    if not tensor.is_contiguous():
        raise Error(f"the parameter '{name}' is not contiguous; make it from x.contiguous()")
    refuse_hook(tensor, f"the parameter '{name}'")
