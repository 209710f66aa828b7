// Vectors of three floats.

// Our own type, because HIP gives float3 operators and CUDA does not.
struct Vec3 {
  float x, y, z;
};
DEVICE Vec3 operator+(Vec3 a, Vec3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
DEVICE Vec3 operator-(Vec3 a, Vec3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
DEVICE Vec3 operator*(Vec3 a, float s) { return {a.x * s, a.y * s, a.z * s}; }
DEVICE float dot(Vec3 a, Vec3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
DEVICE Vec3 cross(Vec3 a, Vec3 b) { return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x}; }
DEVICE float largest(Vec3 a) { return fmaxf(fmaxf(fabsf(a.x), fabsf(a.y)), fabsf(a.z)); }

// Member by member: a choice between whole structs makes AMD's compiler keep them in scratch memory.
DEVICE Vec3 select(bool first, Vec3 a, Vec3 b) { return {first ? a.x : b.x, first ? a.y : b.y, first ? a.z : b.z}; }

DEVICE bool is_finite(Vec3 a) { return is_finite(a.x) && is_finite(a.y) && is_finite(a.z); }
DEVICE Vec3 load_vec3(const float* rows, i64 row) { return {rows[3 * row], rows[3 * row + 1], rows[3 * row + 2]}; }
DEVICE void store_vec3(float* rows, i64 row, Vec3 v) {
  rows[3 * row] = v.x, rows[3 * row + 1] = v.y, rows[3 * row + 2] = v.z;
}
