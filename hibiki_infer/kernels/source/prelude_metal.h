// What Metal calls the things that the kernels use.

#define DEVICE device
#define THREAD thread
#define SHARED threadgroup
#define IN_SHARED threadgroup
#define INLINE inline __attribute__((always_inline))
#define UNROLL _Pragma("clang loop unroll(full)")
#define THREAD_INDEX int(thread_position_in_threadgroup.x)
#define GROUP_INDEX int(threadgroup_position_in_grid.x)

INLINE void synchronize() {
  metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup | metal::mem_flags::mem_device);
}
INLINE float lane_xor(float x, int distance) { return metal::simd_shuffle_xor(x, ushort(distance)); }
INLINE float lane_before(float x, int distance) { return metal::simd_shuffle_up(x, ushort(distance)); }
INLINE float larger(float a, float b) { return metal::fmax(a, b); }
INLINE float exponential(float x) { return metal::fast::exp(x); }
INLINE float inverse_root(float x) { return metal::precise::rsqrt(x); }
INLINE float cosine(float x) { return metal::precise::cos(x); }
INLINE float sine(float x) { return metal::precise::sin(x); }
INLINE float from_bits(unsigned bits) { return as_type<float>(bits); }
