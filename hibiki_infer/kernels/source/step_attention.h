// A thread for each eight values of a row, so a few neighbouring lanes share a head.

constexpr int HEAD_LANES = HEAD_DIM / 8;
static_assert(HEAD_DIM % 8 == 0 && 32 % HEAD_LANES == 0, "a head must fill whole lanes of a warp");

const int rows = past_shape[0], count = past_shape[1], dim = past_shape[2] / 2;
// Spare threads repeat the first ones' work, since every lane must take part in a sum.
const int at = (GROUP_INDEX * THREADS + THREAD_INDEX) * 8 % (rows * dim);
const size_t row = at / dim;
const int d = at % dim;

const Eight<T> query = load(qkv + row * 3 * dim + d);
Reading reading = nothing_read();
for (int first = 0; first <= count; first += KEYS_AT_ONCE) {
  Eight<T> keys[KEYS_AT_ONCE], values[KEYS_AT_ONCE];
  UNROLL for (int k = 0; k < KEYS_AT_ONCE; k++) {
    const DEVICE T* entry =
        first + k < count ? past + (row * count + first + k) * 2 * dim : qkv + (row * 3 + 1) * dim;
    keys[k] = load(entry + d);
    values[k] = load(entry + dim + d);
  }
  UNROLL for (int k = 0; k < KEYS_AT_ONCE; k++) {
    const float score = lanes_sum<1, HEAD_LANES>(dot_product(query, keys[k]));
    if (first + k <= count) {
      absorb(reading, score * inverse_root(float(HEAD_DIM)), values[k]);
      DEVICE T* entry = kept + (row * (count + 1) + first + k) * 2 * dim;
      store(entry + d, keys[k]);
      store(entry + dim + d, values[k]);
    }
  }
}

UNROLL for (int i = 0; i < 8; i++) reading.sum.at[i] /= reading.total;
store(out + at, reading.sum);
