"""Installing a project's requirements around the PyTorch that is there. Nothing here imports PyTorch."""
