// One channel's sample and KL, and their gradients, by the recurrences of `recurrence.py`. A lane is an example.
#pragma once

#include "draws.h"
#include "matrix.h"

// One channel at one step.
struct Cell {
    Floats mean, diagonal, spread, carry, noise, offset;  // m, d, 1 / d, ρ, ε and y
    Floats diagonal_by_a, carry_by_b, carry_by_spread;    // slopes. The b is the previous step's.
    Floats of_mean, of_spread, of_carry;
    Floats column, length;  // a row of G_s, and |G_s|²
};

// A matrix's rows are in order of step, and then of lane.
inline Floats gather(const Matrix<float>& from, long step, long column) {
    Floats x;
    for (int lane = 0; lane < LANES; lane++) x[lane] = from[step * LANES + lane][column];
    return x;
}

inline void scatter(const Matrix<float>& to, long step, long column, Floats x) {
    for (int lane = 0; lane < LANES; lane++) to[step * LANES + lane][column] = x[lane];
}

struct Channel {
    Cell* cells;
    long steps, number, latents;
    float mask;  // zero if it only pads a smaller model

    long column_of_a() const { return latents + 2 * number; }

    void sample(const Matrix<float>& encoded, bool is_signed, Words keys, const Matrix<float>& z) const {
        Floats offset = {};
        for (long t = 0; t < steps; t++) {
            Cell& cell = cells[t];
            Floats a = gather(encoded, t, column_of_a()), of_a = sigmoid(a);
            cell.diagonal = 1 + (is_signed ? softplus(a) : of_a);
            cell.diagonal_by_a = is_signed ? of_a : of_a * (1 - of_a);
            cell.spread = 1 / cell.diagonal;
            cell.carry = cell.carry_by_b = cell.carry_by_spread = Floats{};
            if (t && is_signed) {
                cell.carry = 2 * sigmoid(2 * gather(encoded, t - 1, column_of_a() + 1)) - 1;
                cell.carry_by_b = 1 - cell.carry * cell.carry;
            } else if (t) {
                cell.carry_by_spread = -sigmoid(gather(encoded, t - 1, column_of_a() + 1));
                cell.carry = cell.carry_by_spread * cell.spread;
                cell.carry_by_b = cell.carry * (1 + cell.carry_by_spread);
            }
            cell.mean = gather(encoded, t, number);
            cell.noise = standard_normal(keys, number * steps + t);
            cell.offset = offset = cell.carry * offset + cell.noise * cell.spread;
            scatter(z, t, number, mask * (cell.mean + offset));
        }
    }

    // Each example's KL. The cells' gradients start as those of `weight` times it.
    Floats kl(const float* whitening, float log_det, Floats weight) const {
        weight *= mask;
        Floats twice = all(log_det - steps);
        for (Cell* cell = cells; cell < cells + steps; cell++) cell->of_mean = cell->of_carry = cell->length = Floats{};
        for (long row = 0; row < steps; row++, whitening += steps) {
            Floats white = {}, later = {}, h = {};
            for (long s = row; s >= 0; s--) {
                white += whitening[s] * cells[s].mean;
                cells[s].column = later + whitening[s];
                later = cells[s].carry * cells[s].column;
            }
            twice += white * white;
            for (long s = 0; s <= row; s++) {
                Cell& cell = cells[s];
                cell.of_mean += whitening[s] * white;
                cell.of_carry += h * cell.column;
                cell.length += cell.column * cell.column;
                h = cell.carry * h + cell.column * (cell.spread * cell.spread);
            }
        }
        for (Cell* cell = cells; cell < cells + steps; cell++) {
            twice += cell->length * cell->spread * cell->spread + 2 * logarithm(cell->diagonal);
            cell->of_spread = weight * (cell->length * cell->spread - cell->diagonal);
            cell->of_mean *= weight;
            cell->of_carry *= weight;
        }
        return mask * twice / 2;
    }

    void backward(const Matrix<float>& of_z, const Matrix<float>& of_encoded) const {
        Floats from_later = {}, of_b = {};
        for (long t = steps - 1; t >= 0; t--) {
            const Cell& cell = cells[t];
            Floats own = mask * gather(of_z, t, number), of_offset = own + from_later;
            Floats of_carry = t ? cell.of_carry + of_offset * cells[t - 1].offset : Floats{};
            Floats of_spread = cell.of_spread + of_offset * cell.noise + of_carry * cell.carry_by_spread;
            scatter(of_encoded, t, number, cell.of_mean + own);
            scatter(of_encoded, t, column_of_a(), -of_spread * cell.spread * cell.spread * cell.diagonal_by_a);
            scatter(of_encoded, t, column_of_a() + 1, of_b);
            of_b = of_carry * cell.carry_by_b;
            from_later = cell.carry * of_offset;
        }
    }
};
