// Dense layers with ReLU between them, forward and backward. A row is one step of one example.
#pragma once

#include "arguments.h"
#include "matrix.h"

template <class Number> struct Layer {
    Matrix<float> weight, of_weight;  // (outputs, inputs). `of_x` is the loss's gradient by x.
    float *bias, *of_bias;
    Matrix<Number> input, of_output, rounded;
    Matrix<float> forward_words, backward_words;
    Paired<Number> paired_weight, paired_input, paired_of_output;

    Layer() = default;
    Layer(Arena& arena, Arena& scratch, long rows, long inputs, long outputs)
        : weight(arena, outputs, inputs), of_weight(arena, outputs, inputs), bias(arena.take<float>(outputs + LANES)),
          of_bias(arena.take<float>(outputs + LANES)), input(arena, rows, inputs), of_output(arena, rows, outputs),
          rounded(arena, outputs, inputs), forward_words(arena, words_of<Number>(inputs), outputs),
          paired_weight(arena, outputs, inputs), paired_input(scratch, rows, inputs),
          paired_of_output(scratch, rows, outputs) {}

    // Once `weight` and `bias` are set.
    void start_step() {
        for (long row = 0; row < weight.rows; row++) convert(weight[row], rounded[row], weight.columns);
        transpose(rounded, forward_words);
        backward_words = paired_weight.of(rounded);
        memset(of_weight.numbers, 0, 4 * of_weight.rows * of_weight.stride);
        memset(of_bias, 0, 4 * weight.rows);
    }

    void add_gradients() const {
        const Matrix<Number> slopes = of_output;
        float* sums = of_bias;
        for (long first = 0; first < slopes.rows; first += LANES)
            for (long column = 0; column < slopes.columns; column += LANES) {
                Floats part = {};
#pragma GCC unroll 16
                for (int lane = 0; lane < LANES; lane++) part += load(slopes[first + lane] + column);
                store(sums + column, load(sums + column) + part);
            }
        const Matrix<float> sum = of_weight;
        multiply<Number>(
            transposed(paired_of_output.of(of_output)), paired_input.of(input),
            [=](long row, long column, Floats x) { store(sum[row] + column, load(sum[row] + column) + x); });
    }
};

template <class Number> struct Network {
    long count;
    Layer<Number> layers[MOST_LAYERS];
    Matrix<float> output;

    // `widths` has the input's, and then each of the `count` layers'.
    Network(Arena& arena, long rows, long count, const int64_t* widths)
        : count(count), output(arena, rows, widths[count]) {
        long widest = 0;  // of a layer's two sides. All layers pair their rows in one place, which stays in the cache.
        for (long n = 0; n < count; n++)
            widest = widths[n] + widths[n + 1] > widest ? widths[n] + widths[n + 1] : widest;
        const uintptr_t shared = (uintptr_t)arena.take<float>((rows / 2 + TILE_ROWS) * (widest + 64));
        for (long n = 0; n < count; n++) {
            Arena scratch{shared};
            layers[n] = Layer<Number>(arena, scratch, rows, widths[n], widths[n + 1]);
        }
    }

    Layer<Number>& first() { return layers[0]; }
    Layer<Number>& last() { return layers[count - 1]; }

    // From first().input to `output`.
    void forward() {
        for (Layer<Number>* layer = layers; layer < &last(); layer++) {
            const Matrix<Number> to = layer[1].input;
            const float* bias = layer->bias;
            multiply<Number>(as_is(layer->input), layer->forward_words, [=](long row, long column, Floats x) {
                store(to[row] + column, relu(x + load(bias + column)));
            });
        }
        const Matrix<float> to = output;
        const float* bias = last().bias;
        multiply<Number>(as_is(last().input), last().forward_words,
                         [=](long row, long column, Floats x) { store(to[row] + column, x + load(bias + column)); });
    }

    // From last().of_output to first().of_output, adding to each layer's gradients.
    void backward() {
        for (Layer<Number>* layer = &last(); layer > layers; layer--) {
            layer->add_gradients();
            const Matrix<Number> gate = layer->input, to = layer[-1].of_output;
            multiply<Number>(as_is(layer->of_output), layer->backward_words, [=](long row, long column, Floats x) {
                store(to[row] + column, load(gate[row] + column) <= 0 ? Floats{} : x);
            });
        }
        first().add_gradients();
    }
};

inline auto stored_in(const Matrix<float> to) {
    return [=](long row, long column, Floats x) { store(to[row] + column, x); };
}
