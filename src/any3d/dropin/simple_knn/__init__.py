"""simple_knn's interface, served by any3d."""
