// Cube maps, with OpenGL's faces +x, -x, +y, -y, +z, -z.

// In a face's own frame, s runs along its width, t along its height, and m outward through it.
template <class T> struct FaceVector {
  T s, t, m;
};

template <class T> struct WorldVector {
  T x, y, z;
};

template <class T> DEVICE FaceVector<T> to_face(int face, WorldVector<T> v) {
  const T sign = face & 1 ? -1 : 1;
  const bool along_x = face < 2, along_z = face >= 4;
  return {along_x   ? -sign * v.z
          : along_z ? sign * v.x
                    : v.x,
          along_x || along_z ? -v.y : sign * v.z,
          sign * (along_x   ? v.x
                  : along_z ? v.z
                            : v.y)};
}

// The inverse of to_face and, as that is a rotation, the way back for gradients too.
template <class T> DEVICE WorldVector<T> to_world(int face, FaceVector<T> v) {
  const T sign = face & 1 ? -1 : 1;
  const bool along_x = face < 2, along_z = face >= 4;
  return {along_x   ? sign * v.m
          : along_z ? sign * v.s
                    : v.s,
          along_x || along_z ? -v.t : sign * v.m,
          along_x   ? -sign * v.s
          : along_z ? sign * v.m
                    : sign * v.t};
}

// A tie between axes goes to x, then to y.
template <class T> DEVICE int face_of(WorldVector<T> v) {
  const T x = v.x < 0 ? -v.x : v.x, y = v.y < 0 ? -v.y : v.y, z = v.z < 0 ? -v.z : v.z;
  return x >= y && x >= z ? (v.x < 0) : y >= z ? 2 + (v.y < 0) : 4 + (v.z < 0);
}

// Moves a texel that lies one step past one edge of its face onto the neighbouring face. In units of half a texel
// from the cube's centre, it folds over the edge: back to the cube's surface, and half a texel inward.
DEVICE void fold_over_edge(int& face, int& x, int& y, int size) {
  const FaceVector<int> folded = {clamp(2 * x + 1 - size, -size, size), clamp(2 * y + 1 - size, -size, size), size - 1};
  const WorldVector<int> centre = to_world(face, folded);
  face = face_of(centre);
  const FaceVector<int> landed = to_face(face, centre);
  x = (landed.s + size - 1) / 2, y = (landed.t + size - 1) / 2;
}
