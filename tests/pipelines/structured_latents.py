"""The flow model and the two decoders, which TRELLIS and SAM-3D-Objects have in common."""

import torch
import trimesh
from driving import ON_GPU, noise, randomised, stage

RESOLUTION = 64 if ON_GPU else 16
# TRELLIS's published configurations. SAM's come only with its weights.
SHARED = {"resolution": RESOLUTION, "use_fp16": ON_GPU}
FLOW = SHARED | {"in_channels": 8, "out_channels": 8, "cond_channels": 1024, "io_block_channels": [128]}
FLOW |= {"model_channels": 1024 if ON_GPU else 256, "num_blocks": 24 if ON_GPU else 2, "qk_rms_norm": True}
DECODER = SHARED | {"latent_channels": 8, "model_channels": 768 if ON_GPU else 256, "num_blocks": 12 if ON_GPU else 2}
GAUSSIANS = {
    "lr": {"_xyz": 1.0, "_features_dc": 1.0, "_opacity": 1.0, "_scaling": 1.0, "_rotation": 0.1},
    "perturb_offset": True,
    "voxel_size": 1.5,
    "num_gaussians": 32,
    "3d_filter_kernel_size": 9e-4,
    "scaling_bias": 4e-3,
    "opacity_bias": 0.1,
    "scaling_activation": "softplus",
}


@torch.no_grad()
def generate(sparse, flow_model, gaussian_decoder, mesh_decoder, points, out):
    """Runs each on the voxels of `points`, writes splat.ply and mesh.ply, and returns what can be compared."""
    coords = torch.nn.functional.pad(((points + 0.5) * RESOLUTION).int().unique(dim=0), (1, 0))
    latent, results = sparse.SparseTensor(noise("latent", len(coords), 8), coords), {}

    with stage(f"flow model, 4 steps on {len(coords)} voxels"):
        model, condition = randomised(flow_model(**FLOW)), noise("condition", 1, 1374, 1024)
        for time in (1000.0, 750.0, 500.0, 250.0):
            latent = latent - 0.25 * model(latent, torch.tensor([time]).cuda(), condition)
        results["latent"] = latent.feats
        del model

    with stage("Gaussian decoder"):
        (gaussians,) = randomised(gaussian_decoder(**DECODER, representation_config=GAUSSIANS))(latent)
        gaussians.save_ply(out / "splat.ply")
        results |= {"Gaussian colours": gaussians.get_features, "Gaussian scales": gaussians.get_scaling}
    assert len(trimesh.load(out / "splat.ply").vertices) == 32 * len(coords)

    with stage("mesh decoder"):
        model = randomised(mesh_decoder(**DECODER, representation_config={"use_color": True}))
        model.out_layer.register_forward_hook(
            lambda *call: results.update({"cube features": call[-1].feats[::16].clone()})
        )
        (mesh,) = model(latent)
        trimesh.Trimesh(mesh.vertices.cpu(), mesh.faces.cpu(), process=False).export(out / "mesh.ply")
        results["face count"] = torch.tensor([float(len(mesh.faces))])
    print(f"== {len(mesh.faces)} faces")
    assert mesh.success and mesh.vertices.abs().max() <= 0.51
    assert all(value.isfinite().all() for value in results.values())
    assert all(value.std() > 0 for value in results.values() if len(value) > 1)
    return results, gaussians
