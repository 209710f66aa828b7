"""spconv's settings. The first two may be changed at any time."""

import os

SAVED_WEIGHT_LAYOUT = os.environ.get("SPCONV_SAVED_WEIGHT_LAYOUT", "")
"""KRSC, RSKC or RSCK: the layout of a checkpoint's weights, where their shapes do not tell."""
SPCONV_ALLOW_TF32 = False

ALL_WEIGHT_IS_KRSC = True
FILTER_HWIO = False
