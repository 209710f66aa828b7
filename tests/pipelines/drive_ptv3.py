"""PointTransformerV3 learns which octant each point of Spot lies in."""

import importlib
import sys

import torch
from driving import ON_GPU, spot, start
from fitting import check_learns

args = start()
sys.path.insert(0, str(args.checkout.parent))
network = importlib.import_module(f"{args.checkout.name}.model").PointTransformerV3
points = spot(args.data)[1].means[: 100_000 if ON_GPU else 1500]
small = {"enc_depths": [1] * 5, "dec_depths": [1] * 4, "enc_patch_size": [64] * 5, "dec_patch_size": [64] * 4}
model = network(in_channels=3, drop_path=0, **{} if ON_GPU else small).cuda()
batch = {"coord": points, "feat": points, "grid_size": 0.005, "offset": torch.tensor([len(points)]).cuda()}
octants = ((points > 0) * torch.tensor([1, 2, 4]).cuda()).sum(1)
check_learns("octants", model, lambda model: torch.nn.functional.cross_entropy(model(dict(batch)).feat, octants))
