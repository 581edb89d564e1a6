// Helpers for every kernel, in the C++ that Metal and CUDA share.
//
// A group has THREADS threads, in warps (Metal's SIMD groups) of 32 lanes. A thread works on eight
// neighbouring values at a time, in float32.

#define WARPS (THREADS / 32)
#define LANE (THREAD_INDEX % 32)
#define WARP (THREAD_INDEX / 32)
// Finite, so that the difference of two is not NaN.
#define LOWEST (-1e30f)

template <typename T> struct alignas(16) Eight { T at[8]; };

template <typename T> INLINE Eight<T> load(const DEVICE T* from) {
  return *(const DEVICE Eight<T>*)from;
}

template <typename T, typename U> INLINE void store(DEVICE T* to, Eight<U> values) {
  Eight<T> rounded;
  UNROLL for (int i = 0; i < 8; i++) rounded.at[i] = T(values.at[i]);
  *(DEVICE Eight<T>*)to = rounded;
}

template <typename T, typename U> INLINE float dot_product(Eight<T> a, Eight<U> b) {
  float sum = 0;
  UNROLL for (int i = 0; i < 8; i++) sum += float(a.at[i]) * float(b.at[i]);
  return sum;
}

// The sum over the lanes whose indices differ only in the bits from FROM up to TO.
template <int FROM, int TO> INLINE float lanes_sum(float x) {
  UNROLL for (int distance = FROM; distance < TO; distance *= 2) x += lane_xor(x, distance);
  return x;
}

INLINE float warp_max(float x) {
  UNROLL for (int distance = 1; distance < 32; distance *= 2) x = larger(x, lane_xor(x, distance));
  return x;
}

// Every thread gets the result. `parts` holds one value a warp, and serves one call.
INLINE float group_sum(float x, IN_SHARED float* parts, int index) {
  parts[index / 32] = lanes_sum<1, 32>(x);
  synchronize();
  float sum = 0;
  UNROLL for (int warp = 0; warp < WARPS; warp++) sum += parts[warp];
  return sum;
}

INLINE float group_max(float x, IN_SHARED float* parts, int index) {
  parts[index / 32] = warp_max(x);
  synchronize();
  UNROLL for (int warp = 0; warp < WARPS; warp++) x = larger(x, parts[warp]);
  return x;
}

// Softmax attention, one key at a time: the values' weighted sum, relative to the best score yet.
struct Reading {
  float best;
  float total;
  Eight<float> sum;
};

INLINE Reading nothing_read() {
  Reading reading = {LOWEST, 0.0f, {}};
  return reading;
}

INLINE void rescale(THREAD Reading& reading, float best) {
  const float factor = exponential(reading.best - best);
  reading.best = best;
  reading.total *= factor;
  UNROLL for (int i = 0; i < 8; i++) reading.sum.at[i] *= factor;
}

template <typename T> INLINE void absorb(THREAD Reading& reading, float score, Eight<T> value) {
  rescale(reading, larger(reading.best, score));
  const float weight = exponential(score - reading.best);
  reading.total += weight;
  UNROLL for (int i = 0; i < 8; i++) reading.sum.at[i] += weight * float(value.at[i]);
}

// A thread asks memory for this many keys before it waits for the first.
#define KEYS_AT_ONCE 4
