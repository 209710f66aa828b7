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
