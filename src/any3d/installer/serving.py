"""Who serves each of the original import names in this environment."""

import importlib.metadata

from any3d.dropin import NAMES, gsplat_parts, pytorch3d_parts, served_names


def serving_map() -> dict[str, str]:
    served = served_names()
    facts = {"served by any3d": ", ".join(served) or "nothing"}
    if left := [name for name in NAMES if name not in served]:
        facts["left to the originals"] = ", ".join(left)
    if "gsplat" in served:
        installed = next((found.version for found in importlib.metadata.distributions(name="gsplat")), "not installed")
        facts["gsplat's Python package"] = f"{installed}; any3d needs {gsplat_parts.VERSION}"
    if "pytorch3d" in served:
        missing = "not installed, so only its transforms work; 'any3d install pytorch3d' adds it"
        facts["pytorch3d's Python layer"] = "installed" if pytorch3d_parts.has_python_layer() else missing
    return facts
