"""Meshes of every kind that the surface ops take, and what can be measured of them."""

import math

import torch

from any3d import surface
from any3d.surface.twins.scene import cube, dirty, sheet, torus, with_mixed_winding


def on(device, mesh):
    return surface.Surface(*(part.to(device) for part in mesh))


def joined(*meshes):
    firsts = torch.tensor([0, *(len(vertices) for vertices, _ in meshes)]).cumsum(0)
    faces = [faces + first for (_, faces), first in zip(meshes, firsts, strict=False)]
    return surface.Surface(torch.cat([vertices for vertices, _ in meshes]), torch.cat(faces).int())


def ball(cuts=8, bumps=0.0):
    vertices, faces = cube(cuts)
    directions = torch.nn.functional.normalize(vertices - 0.5, dim=1)
    return surface.Surface(directions * (0.4 + bumps * (9 * directions).sin().prod(1, keepdim=True)), faces)


def plate(side=12, waves=0.0):
    xy = torch.cartesian_prod(*[torch.linspace(0, 1, side)] * 2)
    return surface.Surface(torch.cat([xy, waves * (7 * xy).sin().prod(1, keepdim=True)], 1), sheet(side, side))


def moebius(steps=40):
    turn, across = torch.cartesian_prod(torch.arange(steps) * 2 * math.pi / steps, torch.tensor([-0.1, 0, 0.1])).T
    radius = 0.3 + across * (turn / 2).cos()
    faces = sheet(steps + 1, 3)
    faces = faces.where(faces < 3 * steps, 3 * steps + 2 - faces)
    return surface.Surface(torch.stack([radius * turn.cos(), radius * turn.sin(), across * (turn / 2).sin()], 1), faces)


def ramp(turns=3, steps=120):
    """A spiral staircase, all of whose faces look upward."""
    turn, radius = torch.cartesian_prod(torch.linspace(0, 2 * math.pi * turns, steps), torch.linspace(0.1, 0.4, 5)).T
    return surface.Surface(torch.stack([radius * turn.cos(), radius * turn.sin(), 0.01 * turn], 1), sheet(steps, 5))


def fan(spokes):
    turn = torch.arange(spokes) * 2 * math.pi / spokes
    rim = torch.arange(spokes)
    vertices = torch.cat([torch.stack([turn.cos(), turn.sin(), 0 * turn], 1), torch.zeros(1, 3)])
    return surface.Surface(vertices, torch.stack([0 * rim + spokes, rim, rim.roll(-1)], 1).int())


def soup(faces=300, vertices=60):
    return surface.Surface(torch.rand(vertices, 3), torch.randint(vertices, (faces, 3)).int())


def slivers():
    """Its rows are ever closer together, down to no distance at all."""
    vertices, faces = plate(14, 0.1)
    vertices[:, 0] = vertices[:, 0] ** 16
    return surface.Surface(vertices @ torch.linalg.qr(torch.randn(3, 3))[0], faces)


def noisy_voxels(side=9):
    """What a generator makes of noise: crowded and open edges everywhere."""
    coords = torch.cartesian_prod(*[torch.arange(side)] * 3).int()
    vertices, faces = surface.dual_grid_to_mesh(coords, torch.rand(len(coords), 3), torch.rand(len(coords), 3) < 0.4)
    return surface.Surface(vertices / side, faces)


KINDS = {
    "closed": lambda: ball(10, 0.08),
    "torus": lambda: torus(30, 14, 0.003),
    "open": lambda: plate(20, 0.1),
    "mixed winding": lambda: ball()._replace(faces=with_mixed_winding(ball().faces)),
    "one-sided": moebius,
    "spiral": ramp,
    "dirty": dirty,
    "non-manifold": noisy_voxels,
    "self-intersecting": lambda: joined(ball(), torus(20, 10, 0.08)),
    "slivers": slivers,
    "soup": soup,
    "many parts": lambda: joined(*((0.02 * cube(1).vertices + torch.rand(3), cube(1).faces) for _ in range(60))),
}


def edge_counts(faces):
    """The numbers of open and of crowded edges."""
    uses = surface.edges(faces)[1]
    return int((uses == 1).sum()), int((uses > 2).sum())


def is_manifold(vertices, faces):
    """No edge has three faces, no two faces are the same, and each vertex has one fan."""
    fans, distinct = surface.split_non_manifold(vertices, faces), faces.sort(1).values.unique(dim=0)
    return not edge_counts(faces)[1] and len(fans.vertices) == len(faces.unique()) and len(distinct) == len(faces)


def disagreeing_edges(faces):
    """How often two faces run along an edge in the same direction."""
    return faces.numel() - len(faces[:, [0, 1, 1, 2, 2, 0]].view(-1, 2).unique(dim=0))


def euler_number(vertices, faces):
    return len(vertices) - len(surface.edges(faces)[0]) + len(faces)
