// Functions that GLSL ES lacks, or defines on part of their domain only.

#define INFINITY uintBitsToFloat(0x7f800000u)
#define NAN uintBitsToFloat(0x7fc00000u)
const uint SIGN_BIT = 0x80000000u;

float with_sign_of(float magnitude, float signed_value) {
    return uintBitsToFloat(floatBitsToUint(magnitude) | (floatBitsToUint(signed_value) & SIGN_BIT));
}

// exp(x) - 1. Near 0 the subtraction would leave little but the error of the driver's exp.
float c_expm1(float x) {
    if (!(abs(x) < 0.5)) return exp(x) - 1.0;
    float series = 1.0;
    for (int n = 10; n >= 2; n--) series = 1.0 + x / float(n) * series;
    return x * series;
}

// C's pow. GLSL's is undefined for a negative base, and for 0 to a power that is not positive.
float c_pow(float x, float y) {
    if (y == 0.0 || x == 1.0) return 1.0;
    if (isnan(x) || isnan(y)) return NAN;
    bool whole = y == floor(y);
    if (x < 0.0 && !isinf(x) && !whole) return NAN;

    float base = abs(x);
    float magnitude;
    if (base == 1.0) {
        magnitude = 1.0;
    } else if (base == 0.0 || isinf(base) || isinf(y)) {
        magnitude = (base > 1.0) == (y > 0.0) ? INFINITY : 0.0;
    } else {
        magnitude = pow(base, y);
    }
    bool odd = whole && 0.5 * y != floor(0.5 * y);
    return odd ? with_sign_of(magnitude, x) : magnitude;
}

// GLSL's tanh may be sinh / cosh, which overflows for large x and cancels for small x.
float stable_tanh(float x) {
    if (abs(x) < 0.25) {
        float s = x * x; // the Taylor series, whose next term is below 2^-26 of the sum
        float tail = -17.0 / 315.0 + s * (62.0 / 2835.0);
        return x + x * s * (-1.0 / 3.0 + s * (2.0 / 15.0 + s * tail));
    }
    float decay = exp(-2.0 * abs(x));
    return with_sign_of((1.0 - decay) / (1.0 + decay), x);
}

// Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7 of erf before rounding.
float erf(float x) {
    float t = 1.0 / (1.0 + 0.3275911 * abs(x));
    float series = -1.453152027 + t * 1.061405429;
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * series)));
    return with_sign_of(abs(1.0 - series * exp(-x * x)), x);
}
