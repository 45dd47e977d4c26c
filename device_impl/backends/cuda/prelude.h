// What device code gets from the C and C++ libraries under nvcc. NVRTC has no such headers.

#include <cuda/std/cstdint>

typedef long ssize_t;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)

#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define FLT_EPSILON 0x1p-23f
#define FLT_MANT_DIG 24
#define DBL_MAX 0x1.fffffffffffffp1023
#define DBL_MIN 0x1p-1022
#define DBL_EPSILON 0x1p-52
#define DBL_MANT_DIG 53

#define M_E 2.71828182845904523536
#define M_LOG2E 1.44269504088896340736
#define M_LOG10E 0.434294481903251827651
#define M_LN2 0.693147180559945309417
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 (M_PI / 2)
#define M_PI_4 (M_PI / 4)
#define M_1_PI 0.318309886183790671538
#define M_2_PI (2 * M_1_PI)
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 (M_SQRT2 / 2)

namespace std {
using ::abs, ::fabs, ::fmax, ::fmin, ::max, ::min, ::fma, ::fmod, ::copysign, ::ldexp, ::frexp;
using ::ceil, ::floor, ::trunc, ::round, ::lround, ::rint, ::lrint, ::nearbyint;
using ::exp, ::exp2, ::expm1, ::log, ::log2, ::log10, ::log1p, ::pow, ::sqrt, ::cbrt, ::hypot;
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::intptr_t, ::ptrdiff_t;
using ::isfinite, ::isinf, ::isnan, ::signbit, ::memcpy, ::memset;
using ::sin, ::cos, ::tan, ::asin, ::acos, ::atan, ::atan2, ::sinh, ::cosh, ::tanh, ::erf, ::erfc;
using ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t, ::uintptr_t, ::size_t;
} // namespace std

// The symbol of `signature<decltype(parameters(kernel))>` spells out a kernel's parameters.
namespace kernelproof {
template <class T, size_t size, bool is_enum> struct parameter {};
template <class... Parameters> struct list {};
template <class... T>
__device__ list<parameter<T, sizeof(T), __is_enum(T)>...> parameters(void (*)(T...));
template <class List> __global__ void signature() {}
} // namespace kernelproof
