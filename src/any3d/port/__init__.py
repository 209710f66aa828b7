"""Porting someone else's CUDA extension to ROCm without changing what it means."""
