"""The registry's cases, as plain functions of the tensors that get gradients."""

import torch

from any3d.checking import all_checks
from any3d.op import OPS
from any3d.op.cases import CASES

all_checks()
TRAINED = [name for name, case in CASES.items() if OPS[case.op.name].trained]
TRACEABLE = [name for name, case in CASES.items() if OPS[case.op.name].is_traceable]


def has_fixed_sizes(name):
    return not any("?" in spec.shape for spec in OPS[CASES[name].op.name].outputs.values())


def as_function(name, device):
    """A function from all of the case's tensors to the op's outputs and the inputs that it wrote, and those tensors."""
    case = CASES[name]
    sample = case.sample(device)._replace(view=None)
    arguments, trained = case.arguments(sample, device), case.trained(sample)
    names = [key for key, value in arguments.items() if isinstance(value, torch.Tensor)]
    call, written = case.op.call, [key for key, spec in OPS[case.op.name].tensors.items() if spec.is_written]

    def function(*tensors):
        given = dict(arguments)
        for place, key in enumerate(names):
            given[key] = tensors[place].clone() if key in written else tensors[place]
        outputs = call(**given)
        outputs = [*(outputs if isinstance(outputs, tuple) else [outputs]), *(given[key] for key in written)]
        return [output for output in outputs if output is not None]

    return function, [arguments[key].requires_grad_(key in trained) for key in names]


def loss_of(outputs):
    return sum(output.float().sin().sum() for output in outputs if output.requires_grad)


def with_gradients(function, tensors):
    outputs, leaves = function(*tensors), [tensor for tensor in tensors if tensor.requires_grad]
    return [*outputs, *(torch.autograd.grad(loss_of(outputs), leaves, materialize_grads=True) if leaves else ())]
