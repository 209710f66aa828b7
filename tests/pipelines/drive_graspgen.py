"""GraspGen's PointNet++, which EmbodiedGen's affordance stage runs, learns the sizes of some clouds."""

import torch
from driving import spot, start
from fitting import check_learns

args = start()
from grasp_gen.models.pointnet.pointnet2_modules import PointnetFPModule, PointnetSAModule

sizes = torch.linspace(0.5, 2, 4).cuda()[:, None, None]
clouds = spot(args.data)[1].means[:4096].view(4, -1, 3) * sizes
layers = torch.nn.ModuleList([PointnetSAModule([0, 32, 32], 128, 0.2, 32), PointnetFPModule([32, 16])]).cuda()


def loss_of(layers):
    pooled = layers[0](clouds, None)
    return (layers[1](clouds, pooled[0], None, pooled[2]) - sizes).square().mean()


check_learns("sizes", layers, loss_of, 60, 1e-2)
