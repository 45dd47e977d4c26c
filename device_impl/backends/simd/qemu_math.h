// The functions of libm that kernels call for each element. Any other is a round trip to the
// worker, which takes a hundred times as long. They work in double, so only the last step rounds.
#include <stdbool.h>
#include <stdint.h>

#define LOG_2 0.6931471805599453
#define INFINITE __builtin_inf()

union bits {
    double real;
    int64_t integer;
};

// exp(x) = 2^n * (1 + result), by a Taylor series. Past 200, no float can tell the difference.
static double reduced_exp(double x, double *power_of_two) {
    x = x < -200 ? -200 : x > 200 ? 200 : x;
    int64_t n = x == x ? x / LOG_2 + (x < 0 ? -0.5 : 0.5) : 0;
    double r = x - n * LOG_2, sum = 0;
#pragma unroll
    for (int k = 11; k > 0; k--) sum = (1 + sum) * r * (1.0 / k);
    *power_of_two = (union bits){.integer = (n + 1023) << 52}.real;
    return sum;
}

static double exponential(double x) {
    double power, rest = reduced_exp(x, &power);
    return power + power * rest;
}

static double exponential_minus_one(double x) {
    double power, rest = reduced_exp(x, &power);
    return x == 0 ? x : power - 1 + power * rest;
}

// log(2^n * m) = n * log(2) + 2 * atanh((m - 1) / (m + 1)), with m near 1.
static double logarithm(double x) {
    if (!(x > 0 && x < INFINITE)) return x == 0 ? -INFINITE : x < 0 ? __builtin_nan("") : x;
    int64_t n = ((union bits){x * 1.4142135623730951}.integer >> 52) - 1023;
    double m = x * (union bits){.integer = (1023 - n) << 52}.real, s = (m - 1) / (m + 1), sum = 0;
#pragma unroll
    for (int k = 17; k > 0; k -= 2) sum = sum * (s * s) + 1.0 / k;
    return n * LOG_2 + 2 * s * sum;
}

float guest_expf(float x) { return exponential(x); }
float guest_exp2f(float x) { return exponential(x * LOG_2); }
float guest_expm1f(float x) { return exponential_minus_one(x); }
float guest_logf(float x) { return logarithm(x); }
float guest_log1pf(float x) { return __builtin_fabsf(x) < 0x1p-26 ? x : logarithm(1.0 + x); }

float guest_tanhf(float x) {
    double grown = exponential_minus_one(2.0 * x);
    return grown / (grown + 2);
}

// A series whose terms all have one sign. From 4 on, the nearest float is 1.
float guest_erff(float x) {
    if (__builtin_fabsf(x) >= 4) return x < 0 ? -1 : 1;
    double square = (double)x * x, term = 1, sum = 1;
    for (int k = 3; term > sum * 0x1p-45; k += 2) sum += term *= 2 * square / k;
    return 1.1283791670955126 * x * sum * exponential(-square);
}

float guest_powf(float x, float y) {
    if (y == 0 || x == 1 || (x == -1 && __builtin_isinf(y))) return 1;
    bool is_large = !(__builtin_fabsf(y) < 0x1p24),
         is_odd = !is_large && (int32_t)y == y && (int32_t)y & 1;
    if (x < 0 && x > -INFINITE && !is_large && (int32_t)y != y) return __builtin_nanf("");
    double size = exponential(y * logarithm(__builtin_fabsf(x)));
    return is_odd && __builtin_signbit(x) ? -size : size;
}

// Each of these is an instruction or a few, where errno need not be set.
float guest_sqrtf(float x) { return __builtin_sqrtf(x); }
float guest_nearbyintf(float x) { return __builtin_rintf(x); }
long guest_lrintf(float x) { return __builtin_lrintf(x); }
long guest_lroundf(float x) { return __builtin_lroundf(x); }
