"""Each recorded operation, called through the import name of the library that it was recorded from.

A call takes tensors `t` and options `o`, and returns its named outputs.
"""

import torch


def rasterize(t, o):
    import nvdiffrast.torch as dr

    ranges = t["ranges"].cpu() if "ranges" in t else None
    rast, db = dr.rasterize(dr.RasterizeCudaContext(), t["pos"], t["tri"], ranges=ranges, **o)
    return {"rast": rast, "rast_db": db}


def peel(t, o):
    import nvdiffrast.torch as dr

    with dr.DepthPeeler(dr.RasterizeCudaContext(), t["pos"], t["tri"], o["resolution"]) as peeler:
        layers = [peeler.rasterize_next_layer() for _ in range(o["layers"])]
    return {"rast": torch.cat([r for r, _ in layers]), "rast_db": torch.cat([d for _, d in layers])}


def interpolate(t, o):
    import nvdiffrast.torch as dr

    out, da = dr.interpolate(t["attr"], t["rast"], t["tri"], rast_db=t.get("rast_db"), **o)
    return {"out": out, "out_da": da}


def texture(t, o):
    import nvdiffrast.torch as dr

    o = dict(o)
    mip = [t[k] for k in sorted(t) if k.startswith("level")] or None
    if o.pop("prebuilt", False):
        mip = dr.texture_construct_mip(t["tex"], o.get("max_mip_level"), o["boundary_mode"] == "cube")
    return {"out": dr.texture(t["tex"], t["uv"], t.get("uv_da"), t.get("bias"), mip, **o)}


def antialias(t, o):
    import nvdiffrast.torch as dr

    o = dict(o)
    topology = dr.antialias_construct_topology_hash(t["tri"]) if o.pop("prebuilt", False) else None
    return {"out": dr.antialias(t["color"], t["rast"], t["pos"], t["tri"], topology, **o)}


def gsplat(t, o):
    from gsplat import rasterization

    colors, alphas, meta = rasterization(**{"quats": None, "scales": None, **t}, **o)
    out = {"colors": colors, "alphas": alphas}
    if not o["packed"]:
        seen = (meta["radii"] > 0).all(-1)
        out["radii"] = meta["radii"] * seen[..., None]
        out["means2d"] = torch.where(seen[..., None], meta["means2d"], 0).detach()
        out["depths"] = torch.where(seen, meta["depths"], 0).detach()
        out["conics"] = torch.where(seen[..., None], meta["conics"], 0).detach()
    return out


def diff_gaussian(t, o):
    from diff_gaussian_rasterization import GaussianRasterizationSettings, GaussianRasterizer

    camera = ("bg", "viewmatrix", "projmatrix", "campos", "subpixel_offset")
    settings = GaussianRasterizationSettings(
        prefiltered=False, debug=False, **o, **{k: v for k, v in t.items() if k in camera}
    )
    result = GaussianRasterizer(settings)(**{k: v for k, v in t.items() if k not in camera})
    return dict(zip(("color", "radii", "depth", "alpha"), result, strict=False))


def surfel_inria(t, o):
    from diff_surfel_rasterization import GaussianRasterizationSettings, GaussianRasterizer

    camera = ("bg", "viewmatrix", "projmatrix", "campos")
    settings = GaussianRasterizationSettings(prefiltered=False, debug=False, **o, **{k: t[k] for k in camera})
    color, radii, maps = GaussianRasterizer(settings)(**{k: v for k, v in t.items() if k not in camera})
    parts = maps.split([1, 1, 3, 1, 1])
    return {
        "color": color,
        "radii": radii,
        **dict(zip(("depth", "alpha", "normal", "median", "distortion"), parts, strict=True)),
    }


def surfel_gsplat(t, o):
    from gsplat import rasterization_2dgs

    colors, alphas, normals, _, distortion, median, meta = rasterization_2dgs(**t, **o)
    radii = meta["radii"] * (meta["radii"] > 0).all(-1, keepdim=True)
    out = {"colors": colors, "alphas": alphas, "normals": normals, "median": median, "radii": radii}
    return out | ({"distortion": distortion} if o.get("distloss") else {})


def unscented(t, o):
    from gsplat import rasterization

    colors, alphas, meta = rasterization(**t, **o, packed=False, with_ut=True)
    return {"colors": colors, "alphas": alphas, "radii": meta["radii"] * (meta["radii"] > 0).all(-1, keepdim=True)}


def ssim(t, o):
    import fused_ssim

    measure = fused_ssim.fused_ssim if t["img1"].dim() == 4 else fused_ssim.fused_ssim3d
    return {"ssim": measure(t["img1"], t["img2"], **o)[None]}


def sparse_net(t, o):
    """Output rows come sorted by coordinate, since spconv leaves the order of a strided layer's rows open."""
    import spconv.pytorch as spconv

    algo = {"algo": getattr(spconv.ConvAlgo, o["algo"])}
    layers = [
        getattr(spconv, name)(*args, **more, **(algo if "Conv" in name else {})) for name, args, more in o["layers"]
    ]
    net, weights = spconv.SparseSequential(*layers).to(t["features"].device), {k: t[k] for k in t if k[0].isdigit()}
    net.load_state_dict(weights)
    x = spconv.SparseConvTensor(t["features"], t["indices"], o["shape"], o["batch"])
    y = torch.func.functional_call(net, weights, (x,))
    order = y.indices.unique(dim=0, return_inverse=True)[1].argsort()
    return {"features": y.features[order], "indices": y.indices[order], "shape": torch.tensor(list(y.spatial_shape))}


def summary(v, f):
    """A mesh, in figures that do not depend on the order of its vertices and faces. Only `waves` has a gradient."""
    a, b, c = v.detach()[f.long()].double().unbind(1)
    normal = torch.linalg.cross(b - a, c - a)
    k = torch.arange(96.0, device=v.device).view(3, 32)
    edges = f.long()[:, [0, 1, 1, 2, 2, 0]].view(-1, 2).sort(1)[0]
    uses = edges.unique(dim=0, return_counts=True)[1]
    return {
        "counts": torch.tensor([len(v), len(f), (uses == 1).sum(), (uses > 2).sum()]),  # then open and shared edges
        "area": (normal.norm(dim=1).sum() / 2).float(),
        "volume": ((normal * a).sum() / 6).float(),
        "columns": v.detach().sort(0)[0],
        "waves": (v @ (k * k).sin() * 3 / v.detach().std().mul(8).ceil().div(8) + k[0]).sin().mean(0),
    }


def isosurface(t, o):
    if o["by"] == "torchmcubes":
        import torchmcubes

        v, f = torchmcubes.marching_cubes(t["grid"], o["level"])
        mesh = summary(v, f)  # the original welds its vertices on the CPU and not on the GPU
        out = {"area": mesh["area"], "volume": mesh["volume"], "box": mesh["columns"][[0, -1]]}
        return out | {"sampled": torchmcubes.grid_interp(t["colors"], t["points"])}
    import diso

    out = summary(*getattr(diso, o["by"])()(t["grid"], t.get("deform"), o["level"], normalize=o["normalize"]))
    return {"area": out["area"], "volume": out["volume"]} if t["grid"].isnan().any() else out


def hunyuan(t, o):
    import custom_rasterizer

    ids, weights = custom_rasterizer.rasterize(t["pos"], t["tri"], o["resolution"])
    return {
        "ids": ids,
        "weights": weights,
        "colors": custom_rasterizer.interpolate(t["colors"], ids, weights, t["tri"]),
    }


def cubemap(t, o):
    from nvdiffrec_render import renderutils

    return {"out": renderutils.specular_cubemap(t["cube"], **o) if o else renderutils.diffuse_cubemap(t["cube"])}


def voxel_sample(t, o):
    from flex_gemm.ops.grid_sample import grid_sample_3d

    return {"out": grid_sample_3d(t["feats"], t["coords"], torch.Size(o["shape"]), t["points"], o["mode"])}


def voxel_conv(t, o):
    from flex_gemm.ops import spconv

    spconv.set_algorithm("explicit_gemm")
    shape, dilation = torch.Size(o["shape"]), tuple(o["dilation"])
    return {
        "out": spconv.sparse_submanifold_conv3d(t["feats"], t["coords"], shape, t["weight"], t["bias"], None, dilation)[
            0
        ]
    }


def dual_grid(t, o):
    from o_voxel.convert import mesh_to_flexible_dual_grid

    coords, dual, crossed = mesh_to_flexible_dual_grid(t["v"].cpu(), t["f"].cpu(), aabb=[[-0.5] * 3, [0.5] * 3], **o)
    order = (coords.long() * torch.tensor([2**24, 2**12, 1])).sum(1).argsort()
    return {"coords": coords[order], "dual": dual[order], "crossed": crossed[order]}


def bvh(t, o):
    from cumesh import cuBVH

    tree = cuBVH(t["v"], t["f"])
    distance, face, weights = tree.unsigned_distance(t["points"], return_uvw=True)
    _, hit, depth = tree.ray_trace(t["points"], t["rays"])
    out = {"distance": distance, "closest": (t["v"][t["f"].long()].to(face.device)[face] * weights[..., None]).sum(1)}
    signed = {
        mode: tree.signed_distance(t["points"], mode=mode)[0] for mode in o.get("modes", ("watertight", "raystab"))
    }
    return out | signed | {"hit": hit, "depth": depth}


def repair(t, o):
    import cumesh

    if "remesh" in o:
        out = summary(*cumesh.remeshing.remesh_narrow_band_dc(t["v"], t["f"], t["v"].new_zeros(3), **o["remesh"]))
        if o["remesh"].get("project_back"):
            del out["volume"]  # between two sheets that nearly touch, it depends on how the quads are cut
        return out
    mesh = cumesh.CuMesh()
    mesh.init(t["v"], t["f"])
    for name, *args in o["steps"]:
        getattr(mesh, name)(*args)
    out = summary(*mesh.read())
    if o["steps"][-1] == ["unify_face_orientations"]:
        out["volume"] = out["volume"].abs()  # either way round is right
    if o["steps"][-1][0] == "fill_holes":
        del out["volume"]  # the original winds a patch without regard to its neighbours
    return out
