"""The environment light of nvdiffrec's `renderutils` branch, over `any3d.light`."""
