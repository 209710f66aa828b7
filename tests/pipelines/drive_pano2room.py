"""Pano2Room's distance field, which EmbodiedGen's panorama stage trains on the gradient of a hash grid."""

import importlib.util
import sys
from types import ModuleType

import torch
from driving import ON_GPU, start
from fitting import check_learns

args = start()
for name in "modules", "modules.geo_predictors":  # their own files import every other stage
    sys.modules[name] = package = ModuleType(name)
    package.__path__ = [str(args.checkout.joinpath(*name.split(".")))]
field = importlib.import_module("modules.geo_predictors.pano_geo_refiner").SphereDistanceField().cuda()
directions = torch.nn.functional.normalize(torch.randn(32768 if ON_GPU else 2048, 3)).cuda()
slopes = torch.linalg.cross(directions, directions.roll(1, 1))
check_learns("slopes", field, lambda field: (field(directions.clone(), True)[1] - slopes).square().mean(), 30)
assert field.hash_grid.params.grad.any()
