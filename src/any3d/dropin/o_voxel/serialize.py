"""Places along a curve, which are those of vox2seq."""

from any3d.dropin.vox2seq import decode as decode_seq
from any3d.dropin.vox2seq import encode as encode_seq

__all__ = ["decode_seq", "encode_seq"]
