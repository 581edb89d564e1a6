// A group for each row. The logits have 16 bits, so each is exact in float32's first 19.

constexpr int BITS = 19;
const int vocabulary = logits_shape[1];
const DEVICE T* row = logits + size_t(GROUP_INDEX) * vocabulary;
const float draw = draws[2 * GROUP_INDEX], temperature = draws[2 * GROUP_INDEX + 1];
SHARED float counts[BITS][WARPS], bests[WARPS], totals[WARPS], tokens[WARPS];

// The k-th best logit, bit by bit, in a spelling of floats that sorts as integers do.
unsigned found = 0;
float kth_best = LOWEST, best = LOWEST;
for (int bit = 0; bit < BITS; bit++) {
  const unsigned tried = found | (0x80000000u >> bit);
  const float threshold = from_bits(tried & 0x80000000u ? tried & 0x7fffffffu : ~tried);
  float count = 0;
  for (int at = THREAD_INDEX * 8; at < vocabulary; at += THREADS * 8) {
    const Eight<T> some = load(row + at);
    UNROLL for (int i = 0; i < 8; i++) {
      count += float(some.at[i]) >= threshold ? 1.0f : 0.0f;
      best = larger(best, float(some.at[i]));
    }
  }
  if (group_sum(count, counts[bit], THREAD_INDEX) >= TOP_K) {
    found = tried;
    kth_best = threshold;
  }
}
best = group_max(best, bests, THREAD_INDEX);

// From here each thread has one stretch of the vocabulary, so that the sums run in its order.
const int stretch = (vocabulary / 8 + THREADS - 1) / THREADS * 8;
const int start = THREAD_INDEX * stretch;
const int stop = start + stretch < vocabulary ? start + stretch : vocabulary;
#define WEIGHT(logit) (float(logit) >= kth_best ? exponential((float(logit) - best) / temperature) : 0.0f)

float through = 0;
for (int at = start; at < stop; at += 8) {
  const Eight<T> some = load(row + at);
  UNROLL for (int i = 0; i < 8; i++) through += WEIGHT(some.at[i]);
}
UNROLL for (int distance = 1; distance < 32; distance *= 2) {
  const float earlier = lane_before(through, distance);
  if (LANE >= distance) through += earlier;
}
float before = lane_before(through, 1), total = 0;
if (LANE == 0) before = 0;
if (LANE == 31) totals[WARP] = through;
synchronize();
UNROLL for (int warp = 0; warp < WARPS; warp++) {
  if (warp < WARP) before += totals[warp];
  total += totals[warp];
}

// The last token whose share begins at or before the draw. There is one, however the sums round.
float chosen = 0;
for (int at = start; at < stop; at += 8) {
  const Eight<T> some = load(row + at);
  UNROLL for (int i = 0; i < 8; i++) {
    const float weight = WEIGHT(some.at[i]);
    if (weight > 0 && before <= draw * total) chosen = at + i;
    before += weight;
  }
}
chosen = group_max(chosen, tokens, THREAD_INDEX);
if (THREAD_INDEX == 0) token[GROUP_INDEX] = int(chosen);
