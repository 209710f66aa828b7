// A list of triangles, as three vertex indices each.

struct Corners {
  int a, b, c;
};

// Every kernel reads `tri` through this, so that no id and no index can lead out of bounds.
struct Mesh {
  const int* tri;
  int triangles, vertices;

  DEVICE bool find(int triangle, Corners& corners) const {
    if ((u32)triangle >= (u32)triangles) return false;
    const int* row = tri + (i64)triangle * 3;
    corners = {row[0], row[1], row[2]};
    return (u32)corners.a < (u32)vertices && (u32)corners.b < (u32)vertices && (u32)corners.c < (u32)vertices;
  }
};
