// Two ways to offer a query's cloud to a ranking, which is a seeker of point_tree.h that also has `finish` and
// `is_closed`.

#include "../primitives/point_tree.h"

DEVICE float term(float gap) { return NORM == 2 ? gap * gap : fabsf(gap); }

// The k best so far, kept in the outputs themselves. A rank that stays empty gets the index -1.
struct Ranks {
  float* distances;
  i64* nearest;
  int k, found;

  DEVICE float length(Vec3 gap) const { return term(gap.x) + term(gap.y) + term(gap.z); }

  // `stays_ahead(rank)` says whether what is there comes before the new point. The last one drops out.
  template <class Ahead> DEVICE void insert(float distance, i64 index, Ahead stays_ahead) {
    found = min(found + 1, k);
    int rank = found - 1;
    for (; rank > 0 && !stays_ahead(rank - 1); rank--)
      distances[rank] = distances[rank - 1], nearest[rank] = nearest[rank - 1];
    distances[rank] = distance, nearest[rank] = index;
  }

  DEVICE void finish() const {
    for (int rank = found; rank < k; rank++) distances[rank] = 0.f, nearest[rank] = -1;
  }
};

DEVICE bool is_padding(const i64* query_counts, i64 index, i64 queries_per_cloud) {
  return query_counts && index % queries_per_cloud >= query_counts[index / queries_per_cloud];
}

// Tries every point in order. The lanes of a wave read the same one, which costs one load.
template <class Ranking> DEVICE void search_all(Ranking& ranking, const float* queries, const float* points,
                                                const i64* query_counts, const i64* point_counts, i64 index,
                                                i64 queries_per_cloud, i64 points_per_cloud) {
  const i64 cloud = index / queries_per_cloud;
  i64 candidates = point_counts ? min(point_counts[cloud], points_per_cloud) : points_per_cloud;
  if (is_padding(query_counts, index, queries_per_cloud)) candidates = 0;
  queries += index * DIMS, points += cloud * points_per_cloud * DIMS;
  for (i64 point = 0; point < candidates && !ranking.is_closed(); point++) {
    float distance = 0.f;
    for (int d = 0; d < DIMS; d++) distance += term(queries[d] - points[point * DIMS + d]);
    if (distance < ranking.bar) ranking.take(distance, point);  // a later point never wins a tie
  }
  ranking.finish();
}

// For at most three dimensions.
template <class Ranking> DEVICE void search_tree(Ranking& ranking, const float* queries, const i64* query_counts,
                                                 PointTree trees, i64 index, i64 queries_per_cloud) {
  queries += index * DIMS;
  const Vec3 p = {queries[0], DIMS > 1 ? queries[1] : 0.f, DIMS > 2 ? queries[2] : 0.f};
  if (is_finite(p) && !is_padding(query_counts, index, queries_per_cloud))
    trees.of_cloud(index / queries_per_cloud).search(p, ranking);
  ranking.finish();
}
