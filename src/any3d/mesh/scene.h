// The triangles of each image. The including file has defined `admit`, as visibility.h says.

// An item is one triangle in one image.
struct Scene {
  const float4* pos;
  Mesh mesh;
  const int2* ranges;  // null in instanced mode
  int items_per_image;

  DEVICE const float4* vertices_of(Offset image) const { return ranges ? pos : pos + image * mesh.vertices; }

  // False if the image has no triangle at this place, or if one of its corners is out of range.
  DEVICE bool look_up(Offset image, i64 place, int& index, Corners& corners) const {
    if (ranges) {
      const int2 range = ranges[image];
      if (place >= range.y) return false;
      place += range.x;
    }
    index = (int)place;
    return place < mesh.triangles && mesh.find(index, corners);
  }

  DEVICE bool load(Offset image, i64 place, Triangle& t) const {
    Corners corners;
    if (!look_up(image, place, t.index, corners)) return false;
    const float4* vertices = vertices_of(image);
    t.image = image, t.a = vertices[corners.a], t.b = vertices[corners.b], t.c = vertices[corners.c];
    return true;
  }

  // False if nothing of the item can be visible.
  DEVICE bool find(Offset item, Triangle& t) const {
    const Offset image = quotient(item, items_per_image);
    return load(image, item - image * items_per_image, t) && admit(t);
  }
};
