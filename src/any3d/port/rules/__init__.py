"""Each rule finds one family of constructs, and rewrites or reports it. None knows any project's or file's name."""

from any3d.port.changes import Rule
from any3d.port.rules import flags, hazards, host, lanes, ptx

CODE_RULES: tuple[Rule, ...] = ptx.rewrite, lanes.rewrite, host.rewrite, hazards.find
BUILD_RULES: tuple[Rule, ...] = (flags.rewrite,)
