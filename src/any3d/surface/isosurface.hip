// Marching cubes and its dual. The values are read once, into a bit for each point. Everything after that works on
// words of bits, or on the few points that the surface passes.
#pragma any3d generic
#pragma any3d block 128

#include "isosurface.h"

// A wave serves a row. A NaN is both unknown and below.
KERNEL isosurface_signs(const float* __restrict__ values, u64* __restrict__ below, u64* __restrict__ unknown,
                        float level, int size_x, int size_y, int size_z, int padding) {
  const Lattice lattice = {size_x, size_y, size_z, padding};
  const i64 row = thread_index() / WAVE;
  if (row >= (i64)size_x * size_y) return;
  const i64 first = lattice.given_at({(int)(row / size_y), (int)(row % size_y), padding});
  for (int word = 0; word < lattice.words_in_a_row(); word++) {
    u64 is_below = 0, is_unknown = 0;
    UNROLL
    for (int bit = 0; bit < WORD; bit += WAVE) {
      // The bits past a row's end repeat its last point.
      const u32 z = min(word * WORD + bit + lane_index(), size_z - 1) - padding;
      const float value = first >= 0 && z < (u32)(size_z - 2 * padding) ? values[first + z] : INFINITE;
      is_below |= (u64)wave_ballot(!(value >= level)) << bit;
      is_unknown |= (u64)wave_ballot(value != value) << bit;
    }
    const i64 place = row * lattice.words_in_a_row() + word;
    if (lane_index() == 0) below[place] = is_below, unknown[place] = is_unknown;
  }
}

// A thread serves a word. It marks and counts the sites while `keys` is null, and then lists them. A cell is passed
// over if its only crossings are at NaNs, unless `keeps_unused` is set.
KERNEL isosurface_sites(const u64* __restrict__ below, const u64* __restrict__ unknown, u64* __restrict__ site_bits,
                        i64* __restrict__ starts, i64* __restrict__ keys, int size_x, int size_y, int size_z,
                        int keeps_unused) {
  const Lattice lattice = {size_x, size_y, size_z, 0};
  const int words = lattice.words_in_a_row();
  const i64 word = thread_index(), row = word / words;
  if (row >= (i64)size_x * size_y) return;
  const int column = word - row * words;
  if (keys) {
    i64 place = starts[word];
    for (u64 bits = site_bits[word]; bits; bits &= bits - 1)
      keys[place++] = row * size_z + column * WORD + __ffsll(bits) - 1;
    return;
  }
  u64 any_below = 0, any_above = 0;
  UNROLL
  for (int corner = 0; corner < 4; corner++) {
    const i64 here = lattice.row_of(row / size_y + (corner & 1), row % size_y + (corner >> 1)) * words + column;
    const bool has_next = column + 1 < words;
    const u64 low = below[here], counted = keeps_unused ? low : low & ~unknown[here];
    const u64 next_low = has_next ? below[here + 1] : low >> (WORD - 1);
    const u64 next_counted = has_next ? (keeps_unused ? next_low : next_low & ~unknown[here + 1]) : 0;
    any_below |= counted | counted >> 1 | next_counted << (WORD - 1);
    any_above |= ~low | ~(low >> 1 | next_low << (WORD - 1));
  }
  const int spare = max((column + 1) * WORD - size_z, 0);
  site_bits[word] = any_below & any_above & ~0ull >> spare;
  starts[1 + word] = __popcll(site_bits[word]);
}

// The next two kernels give each site a thread. While `recipes` is null they count: `firsts` gets each site's vertices,
// and behind those each site's faces. `states` keeps what other sites need to know to find one of those vertices.

KERNEL marching_cubes(const u64* __restrict__ below, const u64* __restrict__ unknown, const u64* __restrict__ site_bits,
                      const i64* __restrict__ starts, const i64* __restrict__ keys, const u64* __restrict__ table,
                      int* __restrict__ states, i64* __restrict__ firsts, i64* __restrict__ recipes,
                      int* __restrict__ faces, i64 count, int size_x, int size_y, int size_z, int parts_below) {
  const i64 site = thread_index();
  if (site >= count) return;
  const Lattice lattice = {size_x, size_y, size_z, 0};
  const Sites sites = {lattice, site_bits, starts};
  const Place cell = lattice.place_of(keys[site]);
  // An unknown corner joins the side whose corners are kept apart, so that it draws no known patch into its own.
  const int unknowns = lattice.corner_bits(unknown, cell);
  const int signs = lattice.corner_bits(below, cell) & ~(parts_below ? 0 : unknowns);
  const int crossed = known_crossings(signs, unknowns);
  const int own = crossed & (1 << own_edge(0) | 1 << own_edge(1) | 1 << own_edge(2));

  const Case shape = Case::of(table, lattice.has_cell(cell) ? signs : 0);
  i64 face = recipes ? firsts[count + site] - firsts[count] : 0;
  for (int number = 0; number < MOST_TRIANGLES && shape.triangle(number); number++) {
    const int edges = shape.triangle(number);
    if (!(crossed >> (edges & 15) & crossed >> (edges >> 4 & 15) & crossed >> (edges >> 8) & 1)) continue;
    for (int corner = 0; recipes && corner < 3; corner++) {
      const int edge = edges >> 4 * corner & 15;
      const i64 owner = sites.at(cell.corner(edge_start(edge)));
      faces[3 * face + corner] = firsts[owner] + __popc(states[owner] & ((1 << own_edge(edge_axis(edge))) - 1));
    }
    face++;
  }
  if (!recipes) {
    states[site] = own, firsts[1 + site] = __popc(own), firsts[1 + count + site] = face;
    return;
  }
  i64 vertex = firsts[site];
  for (int left = own; left; left &= left - 1) recipes[vertex++] = vertex_recipe(keys[site], left & -left);
}

// The case whose patches are a cell's vertices. `tunnel` in cube_cases.py says why it can be the opposite one.
DEVICE int manifold_case(Lattice lattice, const u64* below, const u64* table, Place cell, int signs) {
  const int side = Case::of(table, signs).tunnel();
  if (side < 0) return signs;
  const Place next = cell.step(side >> 1, side & 1 ? 1 : -1);
  const bool meets_one = lattice.has_cell(next) && Case::of(table, lattice.corner_bits(below, next)).tunnel() >= 0;
  return meets_one ? signs ^ 0xff : signs;
}

// The edges of a cell that have all their four cells. The others lie in the border of the grid, and get no quad.
DEVICE int inner_edges(Lattice lattice, Place cell) {
  int edges = 0;
  UNROLL
  for (int edge = 0; edge < 12; edge++) {
    const int axis = edge_axis(edge);
    const Place start = cell.corner(edge_start(edge)), across = start.step((axis + 1) % 3, -1).step((axis + 2) % 3, -1);
    edges |= (lattice.has_cell(start) && lattice.has_cell(across)) << edge;
  }
  return edges;
}

KERNEL dual_marching_cubes(const u64* __restrict__ below, const u64* __restrict__ unknown,
                           const u64* __restrict__ site_bits, const i64* __restrict__ starts,
                           const i64* __restrict__ keys, const u64* __restrict__ table, int* __restrict__ states,
                           i64* __restrict__ firsts, i64* __restrict__ recipes, int* __restrict__ quads, i64 count,
                           int size_x, int size_y, int size_z, int keeps_unused) {
  const i64 site = thread_index();
  if (site >= count) return;
  const Lattice lattice = {size_x, size_y, size_z, 0};
  const Sites sites = {lattice, site_bits, starts};
  const Place cell = lattice.place_of(keys[site]);
  const int signs = lattice.has_cell(cell) ? lattice.corner_bits(below, cell) : 0;
  const int with_quads = known_crossings(signs, lattice.corner_bits(unknown, cell)) & inner_edges(lattice, cell);
  const int own = with_quads & (1 << own_edge(0) | 1 << own_edge(1) | 1 << own_edge(2));

  // A state is the case, and above it a bit for each patch that gets a vertex.
  if (!recipes) {
    const int chosen = manifold_case(lattice, below, table, cell, signs);
    int kept = 0;
    for (int number = 0; number < MOST_PATCHES; number++)
      kept |= ((Case::of(table, chosen).patch(number) & (keeps_unused ? ~0 : with_quads)) != 0) << number;
    states[site] = chosen | kept << 8, firsts[1 + site] = __popc(kept), firsts[1 + count + site] = __popc(own);
    return;
  }
  i64 vertex = firsts[site], quad = firsts[count + site] - firsts[count];
  for (int kept = states[site] >> 8; kept; kept &= kept - 1)
    recipes[vertex++] = vertex_recipe(keys[site], Case::of(table, states[site] & 0xff).patch(__ffs(kept) - 1));
  for (int axis = 0; axis < 3; axis++) {
    if (!(own >> own_edge(axis) & 1)) continue;
    for (int turn = 0; turn < 4; turn++) {
      const int k = turn ^ turn >> 1, edge = own_edge(axis) + k;  // as that cell numbers the edge
      const i64 other = sites.at(cell.step((axis + 1) % 3, -(k & 1)).step((axis + 2) % 3, -(k >> 1)));
      const Case shape = Case::of(table, states[other] & 0xff);
      int number = 0;
      while (number < MOST_PATCHES - 1 && !(shape.patch(number) >> edge & 1)) number++;
      const int corner = signs & 1 ? turn : -turn & 3;  // the quad faces the end that is above the level
      quads[4 * quad + corner] = firsts[other] + __popc(states[other] >> 8 & ((1 << number) - 1));
    }
    quad++;
  }
}

struct Field {
  Lattice lattice;
  const float* values;
  const float* offsets;  // or null
  float level;
};

// One end of a crossed edge. Its place is measured from the cell, which keeps the mean of several precise.
struct End {
  i64 index;
  float height;  // above the level
  Vec3 place;

  DEVICE End(Field field, Place cell, int corner) : index(field.lattice.given_at(cell.corner(corner))) {
    height = index < 0 ? 1.f : field.values[index] - field.level;
    place = {(float)(corner & 1), (float)(corner >> 1 & 1), (float)(corner >> 2)};
    if (field.offsets && index >= 0) place = place + load_vec3(field.offsets, index);
  }
};

// How far from `start` the level is met. An infinite end pushes the crossing to the other one.
DEVICE float crossing_share(const End& start, const End& end) {
  if (is_finite(start.height) && is_finite(end.height))
    return clamp(start.height / (start.height - end.height), 0.f, 1.f);
  if (start.height != start.height || end.height != end.height) return 1.f;  // where diso puts it
  return is_finite(start.height) ? 0.f : is_finite(end.height) ? 1.f : .5f;
}

KERNEL isosurface_place(const float* __restrict__ values, const float* __restrict__ offsets,
                        const i64* __restrict__ recipes, float* __restrict__ vertices, i64 count, float level,
                        int size_x, int size_y, int size_z, int padding) {
  const i64 vertex = thread_index();
  if (vertex >= count) return;
  const Field field = {{size_x, size_y, size_z, padding}, values, offsets, level};
  const Place cell = field.lattice.place_of(recipes[vertex] >> EDGE_BITS);
  const int edges = recipes[vertex] & 0xfff;
  Vec3 sum = {0, 0, 0};
  for (int left = edges; left; left &= left - 1) {
    const End start(field, cell, edge_start(__ffs(left) - 1)), end(field, cell, edge_end(__ffs(left) - 1));
    sum = sum + start.place + (end.place - start.place) * crossing_share(start, end);
  }
  const Vec3 origin = {(float)(cell.x - padding), (float)(cell.y - padding), (float)(cell.z - padding)};
  store_vec3(vertices, vertex, origin + sum * (1.f / __popc(edges)));
}

DEVICE void add_to_end(const End& end, float to_value, Vec3 to_offset, FloatSum* grad_values, FloatSum* grad_offsets) {
  if (end.index < 0) return;
  if (grad_values && is_finite(to_value)) atomicAdd(grad_values + end.index, to_value);
  if (!grad_offsets) return;
  atomicAdd(grad_offsets + 3 * end.index, to_offset.x);
  atomicAdd(grad_offsets + 3 * end.index + 1, to_offset.y);
  atomicAdd(grad_offsets + 3 * end.index + 2, to_offset.z);
}

KERNEL isosurface_place_backward(const float* __restrict__ values, const float* __restrict__ offsets,
                                 const i64* __restrict__ recipes, const float* __restrict__ grad_vertices,
                                 FloatSum* grad_values, FloatSum* grad_offsets, i64 count, float level, int size_x,
                                 int size_y, int size_z, int padding) {
  const i64 vertex = thread_index();
  if (vertex >= count) return;
  const Field field = {{size_x, size_y, size_z, padding}, values, offsets, level};
  const Place cell = field.lattice.place_of(recipes[vertex] >> EDGE_BITS);
  const int edges = recipes[vertex] & 0xfff;
  const Vec3 pull = load_vec3(grad_vertices, vertex) * (1.f / __popc(edges));
  for (int left = edges; left; left &= left - 1) {
    const End start(field, cell, edge_start(__ffs(left) - 1)), end(field, cell, edge_end(__ffs(left) - 1));
    const float share = crossing_share(start, end);
    const float slide = dot(pull, end.place - start.place) / (start.height - end.height);
    add_to_end(start, slide * (1 - share), pull * (1 - share), grad_values, grad_offsets);
    add_to_end(end, slide * share, pull * share, grad_values, grad_offsets);
  }
}

// The cosine of a triangle's smallest angle.
DEVICE float sharpness(Vec3 a, Vec3 b, Vec3 c) {
  const Vec3 ab = unit(b - a), bc = unit(c - b), ca = unit(a - c);
  return -fminf(fminf(dot(ab, bc), dot(bc, ca)), dot(ca, ab));
}

// Cuts each quad along the diagonal that leaves the larger smallest angle.
KERNEL dual_marching_cubes_split(const float* __restrict__ vertices, const int* __restrict__ quads,
                                 int* __restrict__ faces, i64 count) {
  const i64 quad = thread_index();
  if (quad >= count) return;
  const int a = quads[4 * quad], b = quads[4 * quad + 1], c = quads[4 * quad + 2], d = quads[4 * quad + 3];
  const Vec3 pa = load_vec3(vertices, a), pb = load_vec3(vertices, b), pc = load_vec3(vertices, c),
             pd = load_vec3(vertices, d);
  const bool along_ac =
      fmaxf(sharpness(pa, pb, pc), sharpness(pa, pc, pd)) <= fmaxf(sharpness(pa, pb, pd), sharpness(pb, pc, pd));
  store_corners(faces, 2 * quad, {a, b, along_ac ? c : d});
  store_corners(faces, 2 * quad + 1, {along_ac ? a : b, c, d});
}
