// From the visibility buffer to the antialiased picture and back, with nothing in memory between the steps.
//
// A pixel's colour is its texel, if IS_TEXTURED, times its interpolated tint, which has TINTS channels: none, one or
// all. With HAS_ALPHA the picture has its coverage as one more channel. Where antialiasing needs a colour as it was
// before blending, it shades that pixel again, since few pixels lie on a silhouette.
#pragma any3d generic
#pragma any3d block 128
#pragma any3d variant "CHANNELS=3 IS_TEXTURED=1 TINTS=0 HAS_ALPHA=0 BOUNDARY=WRAP NARROW=1"
#pragma any3d variant "CHANNELS=3 IS_TEXTURED=1 TINTS=1 HAS_ALPHA=1 BOUNDARY=WRAP NARROW=1"
#pragma any3d variant "CHANNELS=3 IS_TEXTURED=1 TINTS=3 HAS_ALPHA=1 BOUNDARY=WRAP NARROW=1"
#pragma any3d variant "CHANNELS=3 IS_TEXTURED=0 TINTS=3 HAS_ALPHA=0 BOUNDARY=WRAP NARROW=1"
#pragma any3d variant "CHANNELS=3 IS_TEXTURED=1 TINTS=0 HAS_ALPHA=0 BOUNDARY=WRAP NARROW=0"

#define FILTER MIPMAP_LINEAR
#define WHOLE_ROWS
#define RUN_ROOM 4, (CHANNELS > 3 ? CHANNELS : 3)
#include "pairs.h"
#include "barycentric.h"
#include "lookup.h"
#include "spans.h"

typedef Floats<TINTS ? TINTS : 1> Tint;
typedef Floats<CHANNELS + HAS_ALPHA> Color;

// The visibility buffer. render_shade replaces each cell's nearness by the z/w that `rasterize` gives.
struct Cells {
  const int2* cells;

  DEVICE u32 id(Offset index) const { return cells[index].x; }
  DEVICE Shown shown(Offset index) const { return {(int)(id(index) - 1), __int_as_float(cells[index].y)}; }
};

// A triangle's three rows of some attribute.
template <int N> struct Attribute {
  Offset offsets[3];
  Floats<N> a, b, c;

  DEVICE void load(const float* values, Corners corners, Offset first) {
    offsets[0] = (first + corners.a) * N, offsets[1] = (first + corners.b) * N, offsets[2] = (first + corners.c) * N;
    a = *(const Floats<N>*)(values + offsets[0]), b = *(const Floats<N>*)(values + offsets[1]);
    c = *(const Floats<N>*)(values + offsets[2]);
  }

  DEVICE Floats<N> at(float4 rast) const { return a * rast.x + b * rast.y + c * (1.f - rast.x - rast.y); }
};

struct Surface {
  const float4* pos;
  const int *tri, *tint_tri, *uv_tri;
  const float *tints, *uv, *tex, *mips;
  int triangles, vertices, tint_count, uv_count, tints_per_image, uv_per_image, width, height;
  Pyramid pyramid;
  int last_level;

  DEVICE Mesh mesh() const { return {tri, triangles, vertices}; }
  DEVICE Lookup lookup(Offset image) const { return {tex, mips, pyramid, pyramid.layers == 1 ? 0 : image, last_level}; }
};

// All that one pixel reads. On the background it is all zeros.
struct Fragment {
  Pixel pixel;
  Corners corners;
  bool is_covered, has_tints, has_uv;
  float4 a, b, c, rast, rast_db, uv_da;
  float2 uv;
  Attribute<TINTS ? TINTS : 1> tints;
  Attribute<2> places;

  static DEVICE Fragment at(const Surface& s, Offset index, int triangle) {
    Fragment f = {};
    f.is_covered = find_or_zero(s.mesh(), triangle, f.corners);
    if (!f.is_covered) return f;
    f.pixel = locate_pixel(index, s.width, s.height);
    const float4* pos = s.pos + f.pixel.image * s.vertices;
    f.a = pos[f.corners.a], f.b = pos[f.corners.b], f.c = pos[f.corners.c];
    resolve(f.a, f.b, f.c, f.pixel, s.width, s.height, f.rast, f.rast_db);
    Corners tinted, flat;
    f.has_tints = TINTS && Mesh{s.tint_tri, s.triangles, s.tint_count}.find(triangle, tinted);
    if (f.has_tints) f.tints.load(s.tints, tinted, f.pixel.image * s.tints_per_image);
    f.has_uv = IS_TEXTURED && Mesh{s.uv_tri, s.triangles, s.uv_count}.find(triangle, flat);
    if (f.has_uv) f.place_in_texture(s, flat);
    return f;
  }

  DEVICE void place_in_texture(const Surface& s, Corners flat) {
    places.load(s.uv, flat, pixel.image * s.uv_per_image);
    const Floats<2> at = places.at(rast), by_u = places.a - places.c, by_v = places.b - places.c;
    const Floats<2> by_x = by_u * rast_db.x + by_v * rast_db.z, by_y = by_u * rast_db.y + by_v * rast_db.w;
    uv = make_float2(at.value[0], at.value[1]);
    uv_da = make_float4(by_x.value[0], by_y.value[0], by_x.value[1], by_y.value[1]);
  }

  DEVICE Group texel(const Surface& s) const {
    Group value = {};
    if (IS_TEXTURED) s.lookup(pixel.image).forward((const float*)&uv, (const float*)&uv_da, nullptr, value.value, 0);
    return value;
  }

  DEVICE Color color(const Surface& s) const {
    Color color = {};
    if (!is_covered) return color;
    const Group found = texel(s);
    const Tint tint = tints.at(rast);
    UNROLL
    for (int k = 0; k < CHANNELS; k++)
      color.value[k] = (IS_TEXTURED ? found.value[k] : 1.f) * (TINTS ? tint.value[TINTS > 1 ? k : 0] : 1.f);
    if (HAS_ALPHA) color.value[CHANNELS + HAS_ALPHA - 1] = 1.f;
    return color;
  }
};

DEVICE Color shade(const Surface& s, Cells cells, Offset index) {
  return Fragment::at(s, index, cells.shown(index).triangle).color(s);
}

// Every kernel has these parameters.
#define SURFACE                                                                                                   \
  Surface {                                                                                                       \
    pos, tri, tint_tri, uv_tri, tints, uv, tex, mips, triangles, vertices, tint_count, uv_count, tints_per_image, \
        uv_per_image, width, height, {tex_width, tex_height, (Offset)layers}, last_level                          \
  }

KERNEL render_shade(const float4* __restrict__ pos, const int* __restrict__ tri, const float* __restrict__ tints,
                    const int* __restrict__ tint_tri, const float* __restrict__ uv, const int* __restrict__ uv_tri,
                    const float* __restrict__ tex, const float* __restrict__ mips, i64* __restrict__ buffer,
                    float* __restrict__ picture, int triangles, int vertices, int tint_count, int uv_count,
                    int tints_per_image, int uv_per_image, int width, int height, int tex_width, int tex_height,
                    i64 layers, int last_level, i64 images) {
  const Offset index = thread_index();
  if (index >= (Offset)images * height * width) return;
  int2* cells = (int2*)buffer;
  const Fragment fragment = Fragment::at(SURFACE, index, Cells{cells}.shown(index).triangle);
  if (fragment.is_covered) cells[index].y = __float_as_int(fragment.rast.z);
  ((Color*)picture)[index] = fragment.color(SURFACE);
}

DEVICE u32 sides_taken_from(Floats<4> weights) {
  u32 sides = 0;
  UNROLL
  for (int side = 0; side < 4; side++) sides |= (weights.value[side] > 0.f) << side;
  return sides;
}

// It changes only the pixels that take from a neighbour. `blends` is as in antialias.hip.
KERNEL render_antialias(const float4* __restrict__ pos, const int* __restrict__ tri, const float* __restrict__ tints,
                        const int* __restrict__ tint_tri, const float* __restrict__ uv, const int* __restrict__ uv_tri,
                        const float* __restrict__ tex, const float* __restrict__ mips, const i64* __restrict__ buffer,
                        const u32* __restrict__ table, float* __restrict__ picture, u8* __restrict__ blends,
                        u32 buckets, int triangles, int vertices, int tint_count, int uv_count, int tints_per_image,
                        int uv_per_image, int width, int height, int tex_width, int tex_height, i64 layers,
                        int last_level, i64 images) {
  __shared__ Weights pairs;
  __shared__ Listed listed;
  const Tile tile(width, height);
  if (tile.image >= images) return;
  const Cells cells = {(const int2*)buffer};
  weigh_pairs(pairs, listed, tile, cells, SURFACE.mesh(), pos + tile.image * vertices, table, buckets);
  if (!pairs.has_any) return clear_blends(tile, blends);

  // The takers are listed as if they were pairs, so that a wave shades for many of them at once.
  listed.fill<false>([&](int x, int y) {
    const Floats<4> weights = pairs.around(Tile::cell_at(x, y));
    if (blends && tile.in_image(x, y)) blends[tile.index(x, y)] = blend_bits(weights);
    return (int)(sides_taken_from(weights) != 0);
  });
  NO_UNROLL
  for (int i = threadIdx.x; i < listed.count; i += BLOCK) {
    const int cell = listed.pairs[i] / 2;
    const Offset index = tile.index(Tile::x_of(cell), Tile::y_of(cell));
    const Color own = ((Color*)picture)[index];
    Color sum = own;
    NO_UNROLL
    for (u32 sides = sides_taken_from(pairs.around(cell)); sides; sides &= sides - 1) {
      const int side = __ffs(sides) - 1;
      sum = sum + (shade(SURFACE, cells, index + neighbour_step(side, width)) - own) * pairs.towards(cell, side);
    }
    ((Color*)picture)[index] = sum;
  }
}

// The gradient of the edges, unless `grad_pos` is null. It also writes the weight of each pair that `blends` marks,
// and leaves the rest of `weights` unset.
KERNEL render_antialias_backward(const float4* __restrict__ pos, const int* __restrict__ tri,
                                 const float* __restrict__ tints, const int* __restrict__ tint_tri,
                                 const float* __restrict__ uv, const int* __restrict__ uv_tri,
                                 const float* __restrict__ tex, const float* __restrict__ mips,
                                 const i64* __restrict__ buffer, const u8* __restrict__ blends,
                                 const float* __restrict__ grad_picture, float* __restrict__ weights,
                                 FloatSum* __restrict__ grad_pos, int triangles, int vertices, int tint_count,
                                 int uv_count, int tints_per_image, int uv_per_image, int width, int height,
                                 int tex_width, int tex_height, i64 layers, int last_level, i64 images) {
  __shared__ Listed listed;
  const Tile tile(width, height);
  if (tile.image >= images) return;
  const Cells cells = {(const int2*)buffer};
  const Offset first_vertex = tile.image * vertices;
  listed.fill<false>([&](int x, int y) { return marked_pairs(tile, x, y, blends); });
  NO_UNROLL
  for (int i = threadIdx.x; i < listed.count; i += BLOCK) {
    Crossing c;
    const bool is_found = c.find(tile, listed.pairs[i], cells, SURFACE.mesh(), pos + first_vertex);
    weights[2 * c.first + listed.pairs[i] % 2] = is_found ? c.weight() : 0.f;
    if (!is_found || !grad_pos || !c.moves()) continue;
    float grad_weight = 0.f;
    NO_UNROLL
    for (int second = 0; second < 2; second++) {
      const Color color = shade(SURFACE, cells, second ? c.second : c.first);
      grad_weight += (second ? 1.f : -1.f) * dot(((const Color*)grad_picture)[c.taker()], color);
    }
    c.add_gradient(grad_weight, grad_pos + 4 * first_vertex);
  }
}

// The gradient of a pixel's colour before it was blended.
DEVICE Color unblended(const Color* grad, const u8* blends, const float* weights, Offset index, int width, int height) {
  const Color own = grad[index];
  if (!(blends[index] | blends[max(index - 1, (Offset)0)] | blends[max(index - width, (Offset)0)])) return own;
  const Pixel pixel = locate_pixel(index, width, height);
  Color sum = own;
  UNROLL
  for (int side = 0; side < 4; side++) {
    const bool is_later = side & 1, vertical = side & 2;
    const int room =
        vertical ? (is_later ? height - 1 - pixel.y : pixel.y) : (is_later ? width - 1 - pixel.x : pixel.x);
    const Offset other = index + neighbour_step(side, width), first = is_later ? index : other;
    if (!room || !(blends[first] >> vertical & 1)) continue;
    const float taken = weights[2 * first + vertical] * (is_later ? 1.f : -1.f);
    sum = sum - (taken > 0.f ? own : grad[other]) * taken;
  }
  return sum;
}

// Takes the gradient of a pixel's colour back to the inputs. The whole wave calls this, with -1 for no triangle.
DEVICE void shade_backward(const Surface& s, Offset index, int triangle, Group pull, FloatSum* grad_pos,
                           FloatSum* grad_tints, FloatSum* grad_uv, FloatSum* grad_texels) {
  Fragment f = Fragment::at(s, index, triangle);
  float2 g_uv = make_float2(0.f, 0.f);
  float4 g_da = make_float4(0.f, 0.f, 0.f, 0.f);
  Group texel = {};
  if (IS_TEXTURED) {
    if (TINTS && f.is_covered) texel = f.texel(s);
    Group to_texel = pull;
    UNROLL
    for (int k = 0; TINTS && k < CHANNELS; k++) to_texel.value[k] *= f.tints.at(f.rast).value[TINTS > 1 ? k : 0];
    const Lookup::Gradients wanted = {grad_texels, (float*)&g_uv, (float*)&g_da, nullptr};
    s.lookup(f.pixel.image)
        .backward((const float*)&f.uv, (const float*)&f.uv_da, nullptr, to_texel.value, wanted, 0, f.is_covered);
    // Keeping the fragment through the lookup would take so many registers that working it out again is faster. The
    // shuffle hides from the compiler that it is the same one.
    if (WAVE > 1) f = Fragment::at(s, index, wave_read(triangle, lane_index()));
  }
  const Run run = find_run(f.is_covered ? f.pixel.image * s.triangles + triangle : -1);
  const float u = f.rast.x, v = f.rast.y;
  float4 grad_rast = make_float4(0.f, 0.f, 0.f, 0.f), grad_db = grad_rast;

  if (TINTS) {
    Tint g = {};
    UNROLL
    for (int k = 0; k < CHANNELS; k++)
      g.value[TINTS > 1 ? k : 0] += pull.value[k] * (IS_TEXTURED ? texel.value[k] : 1.f);
    grad_rast.x = dot(g, f.tints.a - f.tints.c), grad_rast.y = dot(g, f.tints.b - f.tints.c);
    Tint shares[3] = {g * u, g * v, g * (1.f - u - v)};
    if (grad_tints) Run{run.leads && f.has_tints, run.following}.add(grad_tints, f.tints.offsets, shares);
  }

  if (IS_TEXTURED) {
    const Floats<2> by_u = f.places.a - f.places.c, by_v = f.places.b - f.places.c;
    const Floats<2> at = {{g_uv.x, g_uv.y}}, along_x = {{g_da.x, g_da.z}}, along_y = {{g_da.y, g_da.w}};
    grad_rast.x += dot(at, by_u), grad_rast.y += dot(at, by_v);
    grad_db = make_float4(dot(along_x, by_u), dot(along_y, by_u), dot(along_x, by_v), dot(along_y, by_v));
    if (grad_uv) {
      const Floats<2> to_a = along_x * f.rast_db.x + along_y * f.rast_db.y,
                      to_b = along_x * f.rast_db.z + along_y * f.rast_db.w;
      Floats<2> shares[3] = {at * u + to_a, at * v + to_b, at * (1.f - u - v) - to_a - to_b};
      Run{run.leads && f.has_uv, run.following}.add(grad_uv, f.places.offsets, shares);
    }
  }

  if (!grad_pos) return;
  Floats<3> shares[3] = {};
  if (f.is_covered) resolve_backward<true>(f.a, f.b, f.c, f.pixel, s.width, s.height, grad_rast, grad_db, shares);
  const Offset first = f.pixel.image * s.vertices;
  const Offset offsets[3] = {4 * (first + f.corners.a), 4 * (first + f.corners.b), 4 * (first + f.corners.c)};
  run.add<true>(grad_pos, offsets, shares);
}

// Each of the four gradients may be null. `grad_texels` is as in texture.hip.
KERNEL render_shade_backward(const float4* __restrict__ pos, const int* __restrict__ tri,
                             const float* __restrict__ tints, const int* __restrict__ tint_tri,
                             const float* __restrict__ uv, const int* __restrict__ uv_tri,
                             const float* __restrict__ tex, const float* __restrict__ mips,
                             const i64* __restrict__ buffer, const u8* __restrict__ blends,
                             const float* __restrict__ grad_picture, const float* __restrict__ weights,
                             FloatSum* __restrict__ grad_pos, FloatSum* __restrict__ grad_tints,
                             FloatSum* __restrict__ grad_uv, FloatSum* __restrict__ grad_texels, int triangles,
                             int vertices, int tint_count, int uv_count, int tints_per_image, int uv_per_image,
                             int width, int height, int tex_width, int tex_height, i64 layers, int last_level,
                             i64 images, int span) {
  const Cells cells = {(const int2*)buffer};
  const auto is_covered = [&](Offset index) { return cells.id(index) != 0; };
  for_wanted_pixels(
      images * height * width, span, is_covered, [](Offset) {},
      [&](Offset index, bool exists) {
        const Color grad = unblended((const Color*)grad_picture, blends, weights, index, width, height);
        Group pull;
        UNROLL
        for (int k = 0; k < CHANNELS; k++) pull.value[k] = grad.value[k];
        const int triangle = exists && !is_zero(pull) ? cells.shown(index).triangle : -1;
        if (wave_any(triangle >= 0))
          shade_backward(SURFACE, index, triangle, pull, grad_pos, grad_tints, grad_uv, grad_texels);
      });
}
