"""Who serves each of the original import names in this environment."""

from any3d.dropin import served_names
from any3d.dropin.finder import find_original
from any3d.dropin.libraries import LIBRARIES
from any3d.installer.packages import installed_version


def serving_map() -> dict[str, str]:
    served = served_names()
    facts = {"served by any3d": ", ".join(served) or "nothing"}
    if left := [name for name in LIBRARIES if name not in served]:
        facts["left to the originals"] = ", ".join(left)
    for library in map(LIBRARIES.__getitem__, served):
        if not library.keeps:
            continue
        if find_original(library.name) is None:
            state = f"not installed; 'any3d install {library.name}' adds it"
        else:
            state = f"{installed_version(library.name) or 'installed'}; any3d follows {library.version}"
        facts[f"{library.name}'s Python layer"] = state
    return facts
