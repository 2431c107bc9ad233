// Arithmetic on one vector register of floats. NaN passes through every function, so that divergence shows.
#pragma once

#include <stdint.h>
#include <string.h>

#ifdef __AVX512F__
constexpr int LANES = 16;
#else
constexpr int LANES = 8;
#endif

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Integers __attribute__((vector_size(4 * LANES)));
typedef uint32_t Words __attribute__((vector_size(4 * LANES)));
typedef uint16_t Halves __attribute__((vector_size(2 * LANES)));
typedef uint16_t BFloat16;

template <class Value> inline Value read(const void* from) {
    Value value;
    memcpy(&value, from, sizeof value);
    return value;
}

template <class Value> inline void write(void* to, Value value) { memcpy(to, &value, sizeof value); }

inline Floats load(const float* from) { return read<Floats>(from); }
inline void store(float* to, Floats x) { write(to, x); }

#ifdef __AVX512BF16__
inline Words widened(const BFloat16* from) {
    Words words;
    asm("vpmovzxwd %1, %0" : "=v"(words) : "v"(read<Halves>(from)));  // GCC would take four instructions
    return words;
}

inline Floats load(const BFloat16* from) { return (Floats)(widened(from) << 16); }

inline void store(BFloat16* to, Floats x) {
    Halves rounded;
    asm("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(x));
    write(to, rounded);
}
#endif

inline Floats all(float x) { return x - Floats{}; }
inline Floats relu(Floats x) { return x < 0 ? Floats{} : x; }

inline float total(Floats x) {
    float sum = 0;
    for (int lane = 0; lane < LANES; lane++) sum += x[lane];
    return sum;
}

inline Floats square_root(Floats x) {
    asm("vsqrtps %1, %0" : "=v"(x) : "v"(x));
    return x;
}

// The coefficients start with the highest power's.
template <int COUNT> inline Floats polynomial(Floats x, const float (&coefficients)[COUNT]) {
    Floats sum = all(coefficients[0]);
    for (int power = 1; power < COUNT; power++) sum = sum * x + coefficients[power];
    return sum;
}

// exp(-|x|) = 2ⁿ exp(r), where r is small enough for Taylor's series.
inline Floats decay(Floats x) {
    x = x > 0 ? -x : x;
    x = x < -87 ? all(-87) : x;
    Integers n = __builtin_convertvector(x * 1.44269504f - 0.5f, Integers);
    Floats whole = __builtin_convertvector(n, Floats);
    Floats r = x - whole * 0.693359375f + whole * 2.12194440e-4f;  // ln 2 in two parts
    Floats series = polynomial(r, {1.f / 5040, 1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1.f, 1.f});
    return series * (Floats)((n + 127) << 23);
}

// For x = 2ⁿ m > 0, with m near 1: ln m = 2 artanh((m - 1) / (m + 1)).
inline Floats logarithm(Floats x) {
    Integers n = ((Integers)x - (Integers)all(0.70710678f)) >> 23;
    Floats m = (Floats)((Integers)x - (n << 23)), u = (m - 1) / (m + 1);
    Floats of_m = 2 * u * polynomial(u * u, {1.f / 9, 1.f / 7, 1.f / 5, 1.f / 3, 1.f});
    return __builtin_convertvector(n, Floats) * 0.69314718f + of_m + (x - x);  // the last is NaN unless x is finite
}

inline Floats sigmoid(Floats x) {
    Floats e = decay(x);
    return (x < 0 ? e : all(1)) / (1 + e);
}

inline Floats softplus(Floats x) { return relu(x) + logarithm(1 + decay(x)); }
