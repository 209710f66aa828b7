"""Saves what pytorch3d's transforms compute: python pytorch3d_values.py OUT"""

import itertools
import sys

import torch
from pytorch3d import transforms as t
from pytorch3d.renderer import look_at_view_transform
from pytorch3d.vis.plotly_vis import AxisArgs, Lighting

torch.manual_seed(0)
q, other, v, twist = t.random_quaternions(50), torch.randn(50, 4), torch.randn(50, 3), torch.randn(50, 6) * 0.7
m, points = t.quaternion_to_matrix(q), torch.randn(50, 7, 3)
arguments = {
    "acos_linear_extrapolation": [torch.linspace(-1.2, 1.2, 25)],
    "axis_angle_to_matrix axis_angle_to_quaternion so3_exp_map": [v],
    "matrix_to_axis_angle matrix_to_quaternion matrix_to_rotation_6d so3_log_map so3_rotation_angle": [m],
    "quaternion_apply": [q, v],
    "quaternion_invert quaternion_to_matrix standardize_quaternion": [other],
    "quaternion_to_axis_angle": [q],
    "quaternion_multiply quaternion_raw_multiply": [q, other],
    "rotation_6d_to_matrix se3_exp_map": [twist],
    "se3_log_map": [t.se3_exp_map(twist)],
    "so3_relative_angle": [m, m.flip(0)],
}
values = {name: getattr(t, name)(*given) for names, given in arguments.items() for name in names.split()}
for order in ("".join(axes) for axes in itertools.product("XYZ", repeat=3) if axes[1] not in axes[::2]):
    values[order] = t.euler_angles_to_matrix(v, order), t.matrix_to_euler_angles(m, order)

chains = {
    "chain": t.Transform3d().scale(v.abs() + 0.5).rotate(m).translate(v),
    "numbers": t.Scale(2.0)
    .compose(t.RotateAxisAngle(30, "y"), t.Translate(1, 2, 3))
    .rotate_axis_angle(0.3, "Z", degrees=False),
    "columns": t.Scale(v[:, 0].abs() + 0.5).translate(*v.T),
    "stack": t.Rotate(m[:49]).stack(t.Transform3d(matrix=torch.eye(4) + torch.rand(4, 4) / 9)),
}
for name, chain in chains.items():
    values[name] = chain.get_matrix(), chain.inverse().get_matrix(), chain.transform_normals(points)
    values[f"{name} points"] = chain.transform_points(points), chain.transform_points(points[0], eps=0.9)
values["orbit"] = look_at_view_transform(2.7, v[:, 0] * 20, 45, at=((0, 1, 0),))
values["eye"] = look_at_view_transform(eye=v.numpy(), at=[[0, 0, 1]], up=[[0, -1, 0]])
values["from above"] = look_at_view_transform(2, 90, 0)
torch.save([values, sorted(t.__all__), AxisArgs()._asdict(), Lighting()._asdict()], sys.argv[1])
