// A group for each position and KV head, which serves the SHARING query heads that read it.
//
// It rotates the queries and the key, stores the key and the value, and attends. The positions of a
// block read each other, so a block takes two launches: the first stops once it has stored, and
// gives the rotated queries, which the second takes as its `qkv`.

constexpr int HEAD_LANES = HEAD_DIM / 8, READERS = THREADS / HEAD_LANES;
static_assert(HEAD_DIM % 8 == 0 && 32 % HEAD_LANES == 0, "a head must fill whole lanes of a warp");

const int head = GROUP_INDEX % KV_HEADS, line = GROUP_INDEX / KV_HEADS;
const int steps = qkv_shape[0] / slots_shape[0], pages = slots_shape[1] - 1;
const int slot = line / steps * (pages + 1), position = slots[slot] + line % steps;
#define ENTRY(p) \
  (cache + ((size_t(slots[slot + 1 + (p) / PAGE % pages]) * PAGE + (p) % PAGE) * 2 * KV_HEADS + head) * HEAD_DIM)
constexpr int TO_VALUE = KV_HEADS * HEAD_DIM;

const DEVICE T* own = qkv + size_t(line) * qkv_shape[1];
const DEVICE T* own_queries = own + head * SHARING * HEAD_DIM;
DEVICE T* own_out = out + size_t(GROUP_INDEX) * SHARING * HEAD_DIM;
SHARED float queries[SHARING * HEAD_DIM];

const bool has_keys = qkv_shape[1] > SHARING * TO_VALUE;
if (has_keys) {
  const DEVICE T* key = own + SHARING * TO_VALUE + head * HEAD_DIM;
  DEVICE T* entry = (DEVICE T*)ENTRY(position);
  for (int i = THREAD_INDEX; i < (SHARING + 1) * HEAD_DIM / 2; i += THREADS) {
    const int which = i / (HEAD_DIM / 2), pair = i % (HEAD_DIM / 2);
    const int first = ADJACENT ? 2 * pair : pair, second = first + (ADJACENT ? 1 : HEAD_DIM / 2);
    const DEVICE T* from = which < SHARING ? own_queries + which * HEAD_DIM : key;
    const float angle = position * frequencies[pair], c = cosine(angle), s = sine(angle);
    const float a = float(from[first]), b = float(from[second]);
    if (which < SHARING) {
      queries[which * HEAD_DIM + first] = a * c - b * s;
      queries[which * HEAD_DIM + second] = a * s + b * c;
    } else {
      entry[first] = T(a * c - b * s);
      entry[second] = T(a * s + b * c);
      entry[TO_VALUE + first] = key[TO_VALUE + first];
      entry[TO_VALUE + second] = key[TO_VALUE + second];
    }
  }
} else {
  for (int i = THREAD_INDEX; i < SHARING * HEAD_DIM; i += THREADS) queries[i] = float(own_queries[i]);
}
synchronize();
if (has_keys && steps > 1) {
  for (int i = THREAD_INDEX; i < SHARING * HEAD_DIM; i += THREADS) own_out[i] = T(queries[i]);
  return;
}

// Each reader, a few neighbouring lanes, takes every READERS-th position of the window.
const int reader = THREAD_INDEX / HEAD_LANES, d = THREAD_INDEX % HEAD_LANES * 8;
Eight<float> query[SHARING];
Reading readings[SHARING];
UNROLL for (int q = 0; q < SHARING; q++) {
  readings[q] = nothing_read();
  UNROLL for (int i = 0; i < 8; i++)
    query[q].at[i] = queries[q * HEAD_DIM + d + i] * inverse_root(float(HEAD_DIM));
}
const int oldest = position < WINDOW ? 0 : position - WINDOW + 1;
for (int first = oldest; first <= position; first += KEYS_AT_ONCE * READERS) {
  Eight<T> keys[KEYS_AT_ONCE], values[KEYS_AT_ONCE];
  UNROLL for (int k = 0; k < KEYS_AT_ONCE; k++) {
    const int wanted = first + k * READERS + reader;
    const DEVICE T* entry = ENTRY(unsigned(wanted < position ? wanted : position));
    keys[k] = load(entry + d);
    values[k] = load(entry + TO_VALUE + d);
  }
  UNROLL for (int k = 0; k < KEYS_AT_ONCE; k++) {
    UNROLL for (int q = 0; q < SHARING; q++) {
      const float score = lanes_sum<1, HEAD_LANES>(dot_product(query[q], keys[k]));
      if (first + k * READERS + reader <= position) absorb(readings[q], score, values[k]);
    }
  }
}

// The readers are merged within each warp, and then across the warps.
SHARED float bests[WARPS][SHARING], totals[WARPS][SHARING], sums[WARPS][SHARING * HEAD_DIM];
UNROLL for (int q = 0; q < SHARING; q++) {
  rescale(readings[q], warp_max(readings[q].best));
  bests[WARP][q] = readings[q].best;
  totals[WARP][q] = lanes_sum<HEAD_LANES, 32>(readings[q].total);
  UNROLL for (int i = 0; i < 8; i++)
    sums[WARP][q * HEAD_DIM + d + i] = lanes_sum<HEAD_LANES, 32>(readings[q].sum.at[i]);
}
synchronize();
for (int i = THREAD_INDEX; i < SHARING * HEAD_DIM; i += THREADS) {
  const int q = i / HEAD_DIM;
  float best = LOWEST, total = 0, sum = 0;
  UNROLL for (int warp = 0; warp < WARPS; warp++) best = larger(best, bests[warp][q]);
  UNROLL for (int warp = 0; warp < WARPS; warp++) {
    const float weight = exponential(bests[warp][q] - best);
    total += weight * totals[warp][q];
    sum += weight * sums[warp][i];
  }
  own_out[i] = T(sum / total);
}
