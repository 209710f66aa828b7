"""Another name of `any3d.installer`, under which programs may import its modules."""

import sys

from any3d.installer import packages, pip, plan, requirement_files, serving

for _module in (packages, pip, plan, requirement_files, serving):
    sys.modules[_module.__name__.replace(".installer.", ".stack.")] = _module
