"""The layers of PointNet++ (Qi and others, 2017), with the original's names for their weights."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from . import pointnet2_utils as ops


def build_shared_mlp(mlp_spec: Sequence[int], bn: bool = True) -> nn.Sequential:
    layers = nn.Sequential()
    for inputs, outputs in itertools.pairwise(mlp_spec):
        layers.extend([nn.Conv2d(inputs, outputs, 1, bias=not bn), *[nn.BatchNorm2d(outputs)] * bn, nn.ReLU(True)])
    return layers


class PointnetSAModuleMSG(nn.Module):
    """Pools the features round `npoint` farthest points, at each of several radii. With None it pools them all."""

    def __init__(
        self,
        npoint: int | None,
        radii: Sequence[float],
        nsamples: Sequence[int],
        mlps: Sequence[Sequence[int]],
        bn: bool = True,
        use_xyz: bool = True,
    ) -> None:
        super().__init__()
        self.npoint, self.groupers, self.mlps = npoint, nn.ModuleList(), nn.ModuleList()
        for radius, count, (inputs, *rest) in zip(radii, nsamples, mlps, strict=True):
            self.groupers.append(ops.GroupAll(use_xyz) if npoint is None else ops.QueryAndGroup(radius, count, use_xyz))
            self.mlps.append(build_shared_mlp([inputs + 3 * use_xyz, *rest], bn))

    def forward(self, xyz: Tensor, features: Tensor | None) -> tuple[Tensor | None, Tensor]:
        centres = None
        if self.npoint is not None:
            centres = ops.gather_operation(xyz.mT, ops.furthest_point_sample(xyz, self.npoint)).mT.contiguous()
        scales = zip(self.groupers, self.mlps, strict=True)
        return centres, torch.cat([mlp(group(xyz, centres, features)).max(3).values for group, mlp in scales], 1)


class PointnetSAModule(PointnetSAModuleMSG):
    def __init__(
        self,
        mlp: Sequence[int],
        npoint: int | None = None,
        radius: float = 0.0,
        nsample: int = 0,
        bn: bool = True,
        use_xyz: bool = True,
    ) -> None:
        super().__init__(npoint, [radius], [nsample], [mlp], bn, use_xyz)


class PointnetFPModule(nn.Module):
    """Carries features from `known` points to others, weighted by the inverse distances of the three nearest."""

    def __init__(self, mlp: Sequence[int], bn: bool = True) -> None:
        super().__init__()
        self.mlp = build_shared_mlp(mlp, bn)

    def forward(
        self, unknown: Tensor, known: Tensor | None, unknow_feats: Tensor | None, known_feats: Tensor
    ) -> Tensor:
        if known is None:
            carried = known_feats.expand(-1, -1, unknown.shape[1])
        else:
            distances, nearest = ops.three_nn(unknown, known)
            weights = 1 / (distances + 1e-8)
            carried = ops.three_interpolate(known_feats, nearest, weights / weights.sum(2, keepdim=True))
        return self.mlp((carried if unknow_feats is None else torch.cat([carried, unknow_feats], 1))[..., None])[..., 0]
