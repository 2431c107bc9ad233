// The numbers of `training/hashed_draws.py`.
#pragma once

#include "lanes.h"

template <class Bits> inline Bits mix(Bits x) {
    x = (x ^ x >> 16) * 0x21F0AAADu;
    x = (x ^ x >> 15) * 0x735A2D97u;
    return x ^ x >> 15;
}

inline Words example_keys(uint32_t seed, uint32_t step, uint32_t first_example) {
    Words numbers;
    for (int lane = 0; lane < LANES; lane++) numbers[lane] = first_example + lane + 1;
    return mix(mix(mix(seed) ^ mix(step + 1) >> 1) ^ mix(numbers));
}

// The coefficients are from M. Giles, "Approximating the erfinv function", GPU Computing Gems (2011).
inline Floats erfinv(Floats x) {
    Floats w = -logarithm((1 - x) * (1 + x));
    Floats middle = polynomial(w - 2.5f, {2.81022636e-08f, 3.43273939e-07f, -3.5233877e-06f, -4.39150654e-06f,
                                          0.00021858087f, -0.00125372503f, -0.00417768164f, 0.246640727f, 1.50140941f});
    Floats tail =
        polynomial(square_root(w) - 3, {-0.000200214257f, 0.000100950558f, 0.00134934322f, -0.00367342844f,
                                        0.00573950773f, -0.0076224613f, 0.00943887047f, 1.00167406f, 2.83297682f});
    return x * (w < 5 ? middle : tail);
}

// `cell` counts a window's steps, channel after channel.
inline Floats standard_normal(Words keys, uint32_t cell) {
    Floats uniform = __builtin_convertvector((Integers)(mix(keys ^ mix(cell + 1)) >> 9), Floats);
    return 1.41421356f * erfinv((uniform + 0.5f) / (1 << 22) - 1);
}
