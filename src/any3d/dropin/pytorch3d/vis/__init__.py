"""What programs import of pytorch3d's plots."""
