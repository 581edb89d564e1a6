// What CUDA calls the things that the kernels use.

#define DEVICE
#define THREAD
#define SHARED __shared__
#define IN_SHARED
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define THREAD_INDEX int(threadIdx.x)
#define GROUP_INDEX int(blockIdx.x)

INLINE void synchronize() { __syncthreads(); }
INLINE float lane_xor(float x, int distance) { return __shfl_xor_sync(~0u, x, distance); }
INLINE float lane_before(float x, int distance) { return __shfl_up_sync(~0u, x, distance); }
INLINE float larger(float a, float b) { return fmaxf(a, b); }
INLINE float exponential(float x) { return __expf(x); }
INLINE float inverse_root(float x) { return rsqrtf(x); }
INLINE float cosine(float x) { return cosf(x); }
INLINE float sine(float x) { return sinf(x); }
INLINE float from_bits(unsigned bits) { return __uint_as_float(bits); }
