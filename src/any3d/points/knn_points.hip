// The nearest points to each query, by distance and then by index.
#pragma any3d generic
#pragma any3d block 64
#pragma any3d variant "DIMS=3 NORM=2"

#include "search.h"

struct Ranking : Ranks {
  float bar;
  i64 bar_index;

  DEVICE bool is_closed() const { return false; }
  DEVICE bool wants(float distance, i64 index) const {
    return distance < bar || (distance == bar && index < bar_index);
  }

  DEVICE void take(float distance, i64 index) {
    insert(distance, index, [&](int rank) {
      return distances[rank] < distance || (distances[rank] == distance && nearest[rank] < index);
    });
    if (found == k) bar = distances[k - 1], bar_index = nearest[k - 1];
  }
};

KERNEL knn_points(const float* __restrict__ queries, const float* __restrict__ points,
                  const i64* __restrict__ query_counts, const i64* __restrict__ point_counts, float* distances,
                  i64* nearest, int k, i64 queries_per_cloud, i64 points_per_cloud, i64 count) {
  const i64 index = thread_index();
  if (index >= count) return;
  Ranking ranking = {{distances + index * k, nearest + index * k, k, 0}, __uint_as_float(0x7f800000u), 0};
  search_all(ranking, queries, points, query_counts, point_counts, index, queries_per_cloud, points_per_cloud);
}

KERNEL knn_points_in_tree(const float* __restrict__ queries, const i64* __restrict__ query_counts,
                          const float* __restrict__ points, const i64* __restrict__ origins,
                          const float* __restrict__ boxes, const i64* __restrict__ firsts, float* distances,
                          i64* nearest, u32 leaves, int leaf_size, int k, i64 queries_per_cloud, i64 count) {
  const i64 index = thread_index();
  if (index >= count) return;
  Ranking ranking = {{distances + index * k, nearest + index * k, k, 0}, __uint_as_float(0x7f800000u), 0};
  search_tree(ranking, queries, query_counts, {points, origins, boxes, firsts, leaves, leaf_size}, index,
              queries_per_cloud);
}
