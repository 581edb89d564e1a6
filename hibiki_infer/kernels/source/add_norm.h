// A group for each row.

const int dim = x_shape[1];
const size_t row = size_t(GROUP_INDEX) * dim;
SHARED float parts[WARPS];

float squares = 0;
for (int d = THREAD_INDEX * 8; d < dim; d += THREADS * 8) {
  Eight<T> sum = load(x + row + d);
  const Eight<T> added = load(branch + row + d);
  UNROLL for (int i = 0; i < 8; i++) sum.at[i] = T(float(sum.at[i]) + float(added.at[i]));
  squares += dot_product(sum, sum);
  store(summed + row + d, sum);
}
const float scale = inverse_root(group_sum(squares, parts, THREAD_INDEX) / dim + 1e-8f);

for (int d = THREAD_INDEX * 8; d < dim; d += THREADS * 8) {
  const Eight<T> sum = load<T>(summed + row + d), gain = load(alpha + d);
  Eight<float> result;
  UNROLL for (int i = 0; i < 8; i++) result.at[i] = float(sum.at[i]) * scale * float(gain.at[i]);
  store(normed + row + d, result);
}
