"""Names that can be imported, and say how to get pytorch3d's Python layer when they are used."""
