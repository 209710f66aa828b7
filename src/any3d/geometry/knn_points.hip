// The nearest points to each query, by trying them all. The lanes of a wave read the same point, which costs one load.
#pragma any3d generic
#pragma any3d block 64
#pragma any3d variant "DIMS=3 NORM=2"

// A rank that stays empty, since there are too few points with a finite distance, gets the index -1.
KERNEL knn_points(const float* __restrict__ queries, const float* __restrict__ points,
                  const i64* __restrict__ query_counts, const i64* __restrict__ point_counts, float* distances,
                  i64* nearest, int k, i64 queries_per_cloud, i64 points_per_cloud, i64 count) {
  const i64 index = thread_index();
  if (index >= count) return;
  const i64 cloud = index / queries_per_cloud;
  const bool is_padding = query_counts && index % queries_per_cloud >= query_counts[cloud];
  const i64 candidates = is_padding ? 0 : point_counts ? min(point_counts[cloud], points_per_cloud) : points_per_cloud;
  queries += index * DIMS, points += cloud * points_per_cloud * DIMS, distances += index * k, nearest += index * k;

  int found = 0;
  float bar = __uint_as_float(0x7f800000u);
  for (i64 point = 0; point < candidates; point++) {
    float distance = 0.f;
    for (int d = 0; d < DIMS; d++) {
      const float gap = queries[d] - points[point * DIMS + d];
      distance += NORM == 2 ? gap * gap : fabsf(gap);
    }
    if (!(distance < bar)) continue;
    found = min(found + 1, k);
    int rank = found - 1;
    for (; rank > 0 && distances[rank - 1] > distance; rank--)
      distances[rank] = distances[rank - 1], nearest[rank] = nearest[rank - 1];
    distances[rank] = distance, nearest[rank] = point;
    if (found == k) bar = distances[k - 1];
  }
  for (int rank = found; rank < k; rank++) distances[rank] = 0.f, nearest[rank] = -1;
}
