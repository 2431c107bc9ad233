// Padded matrices and their product. A word is 32 bits: one float, or two bfloat16s that are neighbours in a sum.
#pragma once

#include "lanes.h"

constexpr int TILE_ROWS = 6, TILE_VECTORS = LANES / 4;  // as many sums as the registers hold

inline long rounded_up(long count, long unit) { return (count + unit - 1) / unit * unit; }

// Deals out the caller's zeroed memory, in the same way at each call. With none, it only counts bytes.
struct Arena {
    uintptr_t next;

    template <class Value> Value* take(long count) {
        uintptr_t start = rounded_up(next, 64);
        next = start + count * sizeof(Value);
        return (Value*)start;
    }
};

// A whole tile may be read or written at any edge. Padding that a sum reaches stays zero.
template <class Number> struct Matrix {
    long rows, columns, stride;
    Number* numbers;

    Matrix() = default;
    Matrix(Arena& arena, long rows, long columns) : rows(rows), columns(columns) {
        long line = 64 / sizeof(Number);
        stride = (rounded_up(columns, line) / line | 1) * line;  // odd, so that a column spreads over the cache's sets
        numbers = arena.take<Number>((rows + TILE_ROWS) * stride);
    }

    Number* operator[](long row) const { return numbers + row * stride; }
    long word_stride() const { return stride * sizeof(Number) / 4; }
};

template <class Number> constexpr long words_of(long numbers) { return (numbers * sizeof(Number) + 3) / 4; }

// A product's left side, whose strides are in words.
struct Left {
    const void* words;
    long rows, row_stride, inner_stride;
};

template <class Number> Left as_is(const Matrix<Number>& matrix) {
    return {matrix.numbers, matrix.rows, matrix.word_stride(), 1};
}

inline Left transposed(const Matrix<float>& words) { return {words.numbers, words.columns, 1, words.stride}; }

inline void add_product(float, Floats& sum, Floats left, Floats right) { sum += left * right; }

inline void add_product(BFloat16, Floats& sum, Floats left, Floats right) {
    Floats held = sum;  // GCC keeps an array in memory if assembly names its elements
    asm("vdpbf16ps %2, %1, %0" : "+v"(held) : "v"(left), "v"(right));
    sum = held;
}

// The product's columns from `column` on, in as many panels of VECTORS as fit. Returns the next column.
template <class Number, int VECTORS, class Finish>
long panels(const Left left, const Matrix<float> right, long column, Finish finish) {
    for (; column + (VECTORS - 1) * LANES < right.columns; column += VECTORS * LANES)
        for (long row = 0; row < left.rows; row += TILE_ROWS) {
            Floats sums[TILE_ROWS][VECTORS] = {};
            const uint32_t* words = (const uint32_t*)left.words + row * left.row_stride;
            const float* panel = right[0] + column;
            for (long k = 0; k < right.rows; k++, words += left.inner_stride, panel += right.stride) {
                Floats along[VECTORS];
#pragma GCC unroll 4
                for (int v = 0; v < VECTORS; v++) along[v] = load(panel + v * LANES);
#pragma GCC unroll 6
                for (int r = 0; r < TILE_ROWS; r++) {
                    Floats same = (Floats)(read<uint32_t>(words + r * left.row_stride) + Words{});
#pragma GCC unroll 4
                    for (int v = 0; v < VECTORS; v++) add_product(Number{}, sums[r][v], same, along[v]);
                }
            }
#pragma GCC unroll 6
            for (int r = 0; r < TILE_ROWS; r++)
#pragma GCC unroll 4
                for (int v = 0; v < VECTORS; v++) finish(row + r, column + v * LANES, sums[r][v]);
        }
    return column;
}

// Calls finish(row, column, sums) for each vector of left @ right. `right` holds words.
template <class Number, class Finish> void multiply(const Left& left, const Matrix<float>& right, Finish finish) {
    long column = panels<Number, TILE_VECTORS>(left, right, 0, finish);
    column = panels<Number, 2>(left, right, column, finish);
    panels<Number, 1>(left, right, column, finish);
}

template <class Number> void convert(const float* from, Number* to, long count) {
    for (long column = 0; column < count; column += LANES) store(to + column, load(from + column));
}

// Of words, into a matrix of (words in a row, rows).
template <class Number> void transpose(const Matrix<Number> from, const Matrix<float> to) {
    for (long first = 0; first < to.rows; first += 16)
        for (long column = 0; column < to.columns; column++)
            for (long row = first; row < first + 16 && row < to.rows; row++)
                write(to[row] + column, read<uint32_t>((const char*)from[column] + 4 * row));
}

// A matrix as the words of a sum over its rows. Floats are that already.
template <class Number> struct Paired;

template <> struct Paired<float> {
    Paired() = default;
    Paired(Arena&, long, long) {}
    Matrix<float> of(const Matrix<float>& matrix) const { return matrix; }
};

#ifdef __AVX512BF16__
template <> struct Paired<BFloat16> {
    Matrix<float> words;

    Paired() = default;
    Paired(Arena& arena, long rows, long columns) : words(arena, words_of<BFloat16>(rows), columns) {}

    Matrix<float> of(const Matrix<BFloat16> from) const {
        const Matrix<float> to = words;
        for (long row = 0; row < to.rows; row++)
            for (long column = 0; column < to.columns; column += LANES)
                write(to[row] + column, widened(from[2 * row] + column) | widened(from[2 * row + 1] + column) << 16);
        return to;
    }
};
#endif
