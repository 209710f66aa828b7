// Dual contouring of a mesh: the voxels round each grid edge that it crosses, and the best point for it in each.
#pragma any3d generic
#pragma any3d block 128

#include "../primitives/segments.h"
#include "../sparse/voxels.h"
#include "quadric.h"
#include "raster.h"

// A face has four lists of rows: those of the grid lines along each axis, and then those of the voxels that it touches.
constexpr int LISTS = 4, TOUCHED = 3;
// A voxel's sums: the matrix and the vector of its quadric, then its hits' positions and their number.
constexpr int SUMS = 13, HITS = 9;

struct Source {
  const float* vertices;
  const int* faces;
  const float* voxel_size;
  Voxel size;

  DEVICE Point in_voxels(Vec3 p) const {
    return {(double)p.x / voxel_size[0], (double)p.y / voxel_size[1], (double)p.z / voxel_size[2]};
  }

  // Quadrics measure true distances from a voxel's low corner, in lengths of its longest side.
  DEVICE Vec3 sides() const { return load_vec3(voxel_size, 0) * (1 / largest(load_vec3(voxel_size, 0))); }
  DEVICE Vec3 from_corner(Point p, Voxel v) const {
    const Vec3 side = sides();
    return {(float)(p.x - v.x) * side.x, (float)(p.y - v.y) * side.y, (float)(p.z - v.z) * side.z};
  }
};

struct Row {
  Facet facet;  // turned so that `axis` is last
  Vec3 normal;
  int axis, y, count;
  bool is_of_lines;

  // The first row of a list, and the number of them.
  static DEVICE Row first_of(const Source& source, i64 list) {
    const Triangle t = Triangle::of(source.vertices, load_corners(source.faces, list / LISTS));
    const Facet facet = {source.in_voxels(t.a), source.in_voxels(t.b), source.in_voxels(t.c), source.size};
    const bool is_of_lines = list % LISTS != TOUCHED;
    const int axis = is_of_lines ? list % LISTS : facet.facing_axis();
    const Facet turned = facet.with_last(axis);
    const Span lines = turned.line_rows(), voxels = turned.voxel_rows();
    const Span rows = {is_of_lines ? lines.first : voxels.first, is_of_lines ? lines.last : voxels.last};
    return {turned, unit(t.normal()), axis, rows.first, t.is_real() ? rows.count() : 0, is_of_lines};
  }

  static DEVICE Row of_thread(const Source& source, const i64* starts, i64 lists) {
    const i64 list = segment_of(starts, lists, thread_index());
    Row row = first_of(source, list);
    row.y += thread_index() - starts[list];
    return row;
  }

  // Calls visit(voxel, hit, is_lowest) for the four voxels round each grid edge that the row's lines cross it on.
  template <class Visit> DEVICE void for_each_crossing(Visit visit) const {
    if (!is_of_lines) return;
    facet.for_each_hit(y, [&](int x, int z, double depth) {
      NO_UNROLL
      for (int k = 0; k < 4; k++)
        visit(Voxel{x - k / 2, y - k % 2, z}.turned_back(axis), Point{(double)x, (double)y, depth}.turned_back(axis),
              k == 3);
    });
  }
};

// Adds the squared distance, as `matrix` measures it, from `point`.
DEVICE void add_quadric(FloatSum* sums, Symmetric matrix, Vec3 point) {
  const Vec3 b = matrix * point * -1.f;
  const float terms[] = {matrix.xx, matrix.xy, matrix.xz, matrix.yy, matrix.yz, matrix.zz, b.x, b.y, b.z};
  UNROLL
  for (int i = 0; i < HITS; i++) atomicAdd(sums + i, terms[i]);
}

KERNEL mesh_to_dual_grid_rows(const float* __restrict__ vertices, const int* __restrict__ faces,
                              const float* __restrict__ voxel_size, i64* __restrict__ starts, i64 lists, int size_x,
                              int size_y, int size_z) {
  const Source source = {vertices, faces, voxel_size, {size_x, size_y, size_z}};
  if (thread_index() < lists) starts[1 + thread_index()] = Row::first_of(source, thread_index()).count;
}

// Enters the voxels into a set. If `keys` is null, it only adds up how many it would enter.
KERNEL mesh_to_dual_grid_find(const float* __restrict__ vertices, const int* __restrict__ faces,
                              const float* __restrict__ voxel_size, const i64* __restrict__ starts, i64 lists, i64 rows,
                              u64* entries, u64* keys, int bits, int size_x, int size_y, int size_z) {
  const Source source = {vertices, faces, voxel_size, {size_x, size_y, size_z}};
  u32 count = 0;
  if (thread_index() < rows) {
    Row::of_thread(source, starts, lists).for_each_crossing([&](Voxel v, Point, bool) {
      if (keys) KeySet{keys, bits}.insert(((u64)v.x * size_y + v.y) * size_z + v.z + 1);
      count++;
    });
  }
  count = wave_prefix_sum(count);
  if (!keys && count && lane_index() == WAVE - 1) atomicAdd(entries, (u64)count);
}

KERNEL mesh_to_dual_grid_faces(const float* __restrict__ vertices, const int* __restrict__ faces,
                               const float* __restrict__ voxel_size, const i64* __restrict__ starts, i64 lists,
                               i64 rows, FloatSum* sums, bool* crossed, float face_weight, u64* __restrict__ keys,
                               const u32* __restrict__ owners, int bits, int size_x, int size_y, int size_z) {
  if (thread_index() >= rows) return;
  const Source source = {vertices, faces, voxel_size, {size_x, size_y, size_z}};
  const Voxels voxels = {keys, owners, bits, size_x, size_y, size_z};
  const Row row = Row::of_thread(source, starts, lists);
  row.for_each_crossing([&](Voxel v, Point hit, bool is_lowest) {
    const i64 found = voxels.row_at(v.x, v.y, v.z);
    if (found < 0) return;
    const Vec3 at = source.from_corner(hit, v);
    FloatSum* own = sums + found * SUMS;
    add_quadric(own, Symmetric::outer(row.normal, 1), at);
    atomicAdd(own + HITS, at.x), atomicAdd(own + HITS + 1, at.y), atomicAdd(own + HITS + 2, at.z);
    atomicAdd(own + HITS + 3, 1.f);
    if (is_lowest) crossed[3 * found + row.axis] = true;
  });
  if (row.is_of_lines || face_weight == 0) return;
  const Point normal = row.facet.normal(), corner = row.facet.a;
  row.facet.for_each_voxel(row.y, [&](Voxel turned) {
    const Voxel v = turned.turned_back(row.axis);
    const i64 found = voxels.row_at(v.x, v.y, v.z);
    if (found < 0) return;
    // A point of the plane beside this voxel, where float32 can place it well.
    const double rise = (normal.x * (turned.x - corner.x) + normal.y * (turned.y - corner.y)) / normal.z;
    const Point near = Point{(double)turned.x, (double)turned.y, corner.z - rise}.turned_back(row.axis);
    add_quadric(sums + found * SUMS, Symmetric::outer(row.normal, face_weight), source.from_corner(near, v));
  });
}

// Draws the points towards the open edges. A thread serves a half-edge.
KERNEL mesh_to_dual_grid_borders(const float* __restrict__ vertices, const int* __restrict__ faces,
                                 const float* __restrict__ voxel_size, const int* __restrict__ partners, int count,
                                 FloatSum* sums, float weight, u64* __restrict__ keys, const u32* __restrict__ owners,
                                 int bits, int size_x, int size_y, int size_z) {
  if (thread_index() >= count || partners[thread_index()] != OPEN_EDGE) return;
  const Source source = {vertices, faces, voxel_size, {size_x, size_y, size_z}};
  const Vec3 start = load_vec3(vertices, faces[start_of(thread_index())]);
  const Vec3 end = load_vec3(vertices, faces[end_of(thread_index())]), along = unit(end - start);
  if (dot(along, along) == 0) return;
  const Point a = source.in_voxels(start), b = source.in_voxels(end);
  for_each_voxel_along(a, b, source.size, [&](Voxel v) {
    const i64 found = Voxels{keys, owners, bits, size_x, size_y, size_z}.row_at(v.x, v.y, v.z);
    if (found < 0) return;
    const Vec3 at = source.from_corner(a, v);
    add_quadric(sums + found * SUMS, Symmetric::identity(weight) + Symmetric::outer(along, -weight),
                at - along * dot(at, along));
  });
}

// The minimum of a quadric when the axes whose `loose` is 0 are held at `held`.
DEVICE Vec3 least_with(Quadric q, Vec3 loose, Vec3 held) {
  const Symmetric a = q.a;
  const Symmetric rest = {loose.x ? a.xx : 1, loose.x * loose.y * a.xy, loose.x * loose.z * a.xz,
                          loose.y ? a.yy : 1, loose.y * loose.z * a.yz, loose.z ? a.zz : 1};
  const Vec3 slope = q.from(held).b;
  return held - rest.solve({loose.x * slope.x, loose.y * slope.y, loose.z * slope.z});
}

// The minimum within the voxel is the free one, or else the best of those on its 6 faces, 12 edges and 8 corners.
KERNEL mesh_to_dual_grid_solve(const float* __restrict__ sums, const float* __restrict__ voxel_size,
                               float* __restrict__ offsets, float regularization, int count) {
  constexpr float LEAST_PULL = 1e-5f;  // of the trace, so that a flat quadric has a minimum that float32 can find
  if (thread_index() >= count) return;
  const float* s = sums + thread_index() * SUMS;
  const Vec3 sides = Source{nullptr, nullptr, voxel_size}.sides(), mean = load_vec3(s + HITS, 0) * (1 / s[HITS + 3]);
  const Quadric planes = {{s[0], s[1], s[2], s[3], s[4], s[5]}, {s[6], s[7], s[8]}, 0};
  const float pull = fmaxf(regularization * s[HITS + 3], LEAST_PULL * planes.a.trace());
  const Quadric q = planes + Quadric{Symmetric::identity(pull), mean * -pull, 0};
  Vec3 best = mean;
  float least = INFINITE;
  NO_UNROLL
  for (int choice = 0; choice < 27; choice++) {
    const int x = choice % 3, y = choice / 3 % 3, z = choice / 9;  // each is loose, at the low side, or at the high one
    const Vec3 held = {x == 2 ? sides.x : 0, y == 2 ? sides.y : 0, z == 2 ? sides.z : 0};
    const Vec3 p = least_with(q, {(float)!x, (float)!y, (float)!z}, held);
    if (!(p.x >= 0 && p.y >= 0 && p.z >= 0 && p.x <= sides.x && p.y <= sides.y && p.z <= sides.z)) continue;
    if (const float error = q.from(mean).at(p - mean); error < least) least = error, best = p;
    if (choice == 0) break;
  }
  const Vec3 offset = {best.x / sides.x, best.y / sides.y, best.z / sides.z};
  store_vec3(offsets, thread_index(), lowest(highest(offset, {0, 0, 0}), {1, 1, 1}));
}
