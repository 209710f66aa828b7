// The nearest points to each query. A rank that stays empty, since there are too few points with a finite distance,
// gets the index -1.
#pragma any3d generic
#pragma any3d block 64
#pragma any3d variant "DIMS=3 NORM=2"

#include "../primitives/point_tree.h"

DEVICE float term(float gap) { return NORM == 2 ? gap * gap : fabsf(gap); }

// The k best so far, kept in the outputs themselves, by distance and then by index.
struct Ranking {
  float* distances;
  i64* nearest;
  int k, found = 0;
  float bar = __uint_as_float(0x7f800000u);
  i64 bar_index = 0;

  DEVICE float length(Vec3 gap) const { return term(gap.x) + term(gap.y) + term(gap.z); }
  DEVICE bool wants(float distance, i64 index) const {
    return distance < bar || (distance == bar && index < bar_index);
  }

  DEVICE void take(float distance, i64 index) {
    found = min(found + 1, k);
    int rank = found - 1;
    for (; rank > 0; rank--) {
      const float before = distances[rank - 1];
      if (before < distance || (before == distance && nearest[rank - 1] < index)) break;
      distances[rank] = before, nearest[rank] = nearest[rank - 1];
    }
    distances[rank] = distance, nearest[rank] = index;
    if (found == k) bar = distances[k - 1], bar_index = nearest[k - 1];
  }

  DEVICE void finish() const {
    for (int rank = found; rank < k; rank++) distances[rank] = 0.f, nearest[rank] = -1;
  }
};

DEVICE bool is_padding(const i64* query_counts, i64 index, i64 queries_per_cloud) {
  return query_counts && index % queries_per_cloud >= query_counts[index / queries_per_cloud];
}

// Tries every point. The lanes of a wave read the same one, which costs one load.
KERNEL knn_points(const float* __restrict__ queries, const float* __restrict__ points,
                  const i64* __restrict__ query_counts, const i64* __restrict__ point_counts, float* distances,
                  i64* nearest, int k, i64 queries_per_cloud, i64 points_per_cloud, i64 count) {
  const i64 index = thread_index();
  if (index >= count) return;
  const i64 cloud = index / queries_per_cloud;
  i64 candidates = point_counts ? min(point_counts[cloud], points_per_cloud) : points_per_cloud;
  if (is_padding(query_counts, index, queries_per_cloud)) candidates = 0;
  queries += index * DIMS, points += cloud * points_per_cloud * DIMS;

  Ranking ranking = {distances + index * k, nearest + index * k, k};
  for (i64 point = 0; point < candidates; point++) {
    float distance = 0.f;
    for (int d = 0; d < DIMS; d++) distance += term(queries[d] - points[point * DIMS + d]);
    if (distance < ranking.bar) ranking.take(distance, point);  // a later point never wins a tie
  }
  ranking.finish();
}

// For at most three dimensions.
KERNEL knn_points_in_tree(const float* __restrict__ queries, const i64* __restrict__ query_counts,
                          const float* __restrict__ points, const i64* __restrict__ origins,
                          const float* __restrict__ boxes, const i64* __restrict__ firsts, float* distances,
                          i64* nearest, u32 leaves, int leaf_size, int k, i64 queries_per_cloud, i64 count) {
  const i64 index = thread_index();
  if (index >= count) return;
  queries += index * DIMS;
  const Vec3 p = {queries[0], DIMS > 1 ? queries[1] : 0.f, DIMS > 2 ? queries[2] : 0.f};
  Ranking ranking = {distances + index * k, nearest + index * k, k};
  if (is_finite(p.x) && is_finite(p.y) && is_finite(p.z) && !is_padding(query_counts, index, queries_per_cloud))
    PointTree{points, origins, boxes, firsts, leaves, leaf_size}.of_cloud(index / queries_per_cloud).search(p, ranking);
  ranking.finish();
}
