// Relaxing flat charts towards their true shapes, and finding the faces that cannot stay in them.
#pragma any3d generic
#pragma any3d block 128

#include "bvh.h"

// A face's true shape in its own plane: corner a at the origin, b at (base, 0), and c at (along, height).
struct Shape {
  float base, along, height;

  static DEVICE Shape of(Triangle t) {
    const Vec3 x = unit(t.b - t.a), side = t.c - t.a;
    return {dot(t.b - t.a, x), dot(side, x), length(cross(x, side))};
  }

  // The columns of the map from this shape to a flat triangle.
  DEVICE float4 map_to(float2 a, float2 b, float2 c) const {
    const float2 x = {(b.x - a.x) / base, (b.y - a.y) / base};
    return {x.x, x.y, (c.x - a.x - along * x.x) / height, (c.y - a.y - along * x.y) / height};
  }
};

// Lists what each corner needs of its face, in the order of the flat vertices, so that the steps read it in one stream.
KERNEL flatten_corners(const float* __restrict__ vertices, const int* __restrict__ faces,
                       const int* __restrict__ flat_faces, const i64* __restrict__ order, int2* __restrict__ others,
                       float* __restrict__ shapes, int count) {
  if (thread_index() >= count) return;
  const int corner = order[thread_index()], next = start_of(corner), last = end_of(corner);
  const Shape shape = Shape::of(Triangle::of(vertices, {faces[corner], faces[next], faces[last]}));
  others[thread_index()] = {flat_faces[next], flat_faces[last]};
  store_vec3(shapes, thread_index(), {shape.base, shape.along, shape.height});
}

// One step down the energy of Liu and others (2008), which measures how far each face's map is from a rotation. It is
// Jacobi's step with momentum, and is stable since no eigenvalue of that step exceeds 3. `earlier` holds the places of
// the step before, and gets the new ones.
KERNEL flatten_relax(const float2* __restrict__ places, float2* __restrict__ earlier, const i64* __restrict__ starts,
                     const int2* __restrict__ others, const float* __restrict__ shapes, float momentum, int count) {
  const i64 v = thread_index();
  if (v >= count) return;
  const float2 here = places[v];
  float2 slope = {0, 0};
  float stiffness = 0;
  for (i64 i = starts[v]; i < starts[v + 1]; i++) {
    const Shape shape = {shapes[3 * i], shapes[3 * i + 1], shapes[3 * i + 2]};
    const float4 map = shape.map_to(here, places[others[i].x], places[others[i].y]);
    const float x = map.x + map.w, y = map.y - map.z, scale = rsqrtf(x * x + y * y + 1e-30f);
    const float cosine = x * scale, sine = y * scale;
    // The gradient of this corner's weight over the face, times twice the area.
    const float2 pull = {-shape.height, shape.along - shape.base};
    slope.x += (map.x - cosine) * pull.x + (map.z + sine) * pull.y;
    slope.y += (map.y - sine) * pull.x + (map.w - cosine) * pull.y;
    stiffness += (pull.x * pull.x + pull.y * pull.y) / (shape.base * shape.height);
  }
  const float step = .6f * (1 + momentum) / stiffness;
  earlier[v] = {here.x - step * slope.x + momentum * (here.x - earlier[v].x),
                here.y - step * slope.y + momentum * (here.y - earlier[v].y)};
}

// A face is sound if its flat image is not turned over, is neither squeezed nor stretched by more than `most_stretch`,
// and is too high for rounding to turn it over later.
KERNEL flatten_judge(const float* __restrict__ vertices, const int* __restrict__ faces,
                     const int* __restrict__ flat_faces, const float2* __restrict__ places, bool* __restrict__ is_sound,
                     float most_stretch, float least_height, int count) {
  const i64 face = thread_index();
  if (face >= count) return;
  const Corners flat = load_corners(flat_faces, face);
  const float2 a = places[flat.a], b = places[flat.b], c = places[flat.c];
  const float4 map = Shape::of(Triangle::of(vertices, load_corners(faces, face))).map_to(a, b, c);
  const float kept = length({map.x + map.w, map.y - map.z, 0}), mirrored = length({map.x - map.w, map.y + map.z, 0});
  const Vec3 ab = {b.x - a.x, b.y - a.y, 0}, ac = {c.x - a.x, c.y - a.y, 0};
  const float longest = fmaxf(fmaxf(length(ab), length(ac)), length(ac - ab));
  is_sound[face] = kept + mirrored <= 2 * most_stretch && kept - mirrored >= 2 / most_stretch &&
                   cross(ab, ac).z >= least_height * longest;
}

// Whether all of `other` lies on or beyond one edge of `t`. In double precision, a shared vertex is exactly on it.
DEVICE bool is_beyond_an_edge(Triangle t, Triangle other) {
  const auto separates = [&](Vec3 from, Vec3 to) {
    const double x = (double)to.x - from.x, y = (double)to.y - from.y;
    const auto is_out = [&](Vec3 p) { return x * ((double)p.y - from.y) <= y * ((double)p.x - from.x); };
    return is_out(other.a) && is_out(other.b) && is_out(other.c);
  };
  return separates(t.a, t.b) || separates(t.b, t.c) || separates(t.c, t.a);
}

// Looks for a sound face that overlaps this one, and lies above it in space. Giving way to the upper one each time
// takes a whole layer out of a chart, which then makes a chart of its own.
struct Cover {
  const int* face_ids;
  const float* heights;
  const bool* is_sound;
  Triangle own;
  int face;
  bool is_found;

  DEVICE float length(Box box) const {
    const Box mine = Box::round(own);
    const Vec3 gap = highest(box.low - mine.high, mine.low - box.high);
    return gap.x < 0 && gap.y < 0 && gap.z <= 0 ? 0.f : 1.f;
  }

  DEVICE bool wants(float length) const { return length == 0 && !is_found; }

  DEVICE void take(Triangle t, int place) {
    const int other = face_ids[place];
    const bool is_above = heights[other] > heights[face] || (heights[other] == heights[face] && other < face);
    if (is_above && is_sound[other] && length(Box::round(t)) == 0)
      is_found |= !is_beyond_an_edge(own, t) && !is_beyond_an_edge(t, own);
  }
};

// The tree holds the flat faces, each chart level and in a place of its own. A thread serves one of its triangles.
KERNEL flatten_overlaps(const float4* __restrict__ boxes, const int4* __restrict__ links,
                        const float* __restrict__ corners, const int* __restrict__ face_ids,
                        const float* __restrict__ heights, const bool* __restrict__ is_sound, bool* __restrict__ stays,
                        int nodes, int triangles) {
  if (thread_index() >= triangles) return;
  Cover cover = {face_ids, heights, is_sound, load_triangle(corners, thread_index()), face_ids[thread_index()], false};
  if (!is_sound[cover.face]) return;
  Bvh{boxes, links, corners, nodes, triangles}.search(cover);
  stays[cover.face] = !cover.is_found;
}
