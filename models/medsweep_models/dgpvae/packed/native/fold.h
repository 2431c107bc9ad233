#pragma once

#include "network.h"

// The encoder's first layer with the convolution folded in. Its inputs are the series at each of the convolution's
// steps, then the static inputs, and then a 1 for the convolution's bias.
struct Fold {
    const Model& model;
    Matrix<float> conv, conv_transposed, of_conv, dense, of_dense;

    Fold(Arena& arena, const Model& model, long inputs, long outputs)
        : model(model), conv(arena, model.conv_channels, inputs), conv_transposed(arena, inputs, model.conv_channels),
          of_conv(arena, model.conv_channels, inputs), dense(arena, outputs, model.conv_channels),
          of_dense(arena, outputs, model.conv_channels) {}

    // Calls visit(a parameter's place in the row of weights, its entry in `matrix`), for all but the biases.
    template <class Visit> void each_entry(const Matrix<float>& matrix, Visit visit) const {
        const long series = model.series, width = model.conv_width, statics = model.static_inputs;
        for (long channel = 0; channel < model.conv_channels; channel++) {
            float* row = matrix[channel];
            const long start = model.conv.weight + channel * series * width;
            for (long tap = 0; tap < width; tap++)
                for (long d = 0; d < series; d++) visit(start + d * width + tap, *row++);
            for (long s = 0; s < statics; s++) visit(model.of_static.weight + channel * statics + s, *row++);
        }
    }

    void forward(const float* weights, const Matrix<float>& folded) const {
        each_entry(conv, [=](long place, float& entry) { entry = weights[place]; });
        for (long channel = 0; channel < conv.rows; channel++) {
            float of_static = model.static_inputs ? weights[model.of_static.bias + channel] : 0;
            conv[channel][conv.columns - 1] = weights[model.conv.bias + channel] + of_static;
        }
        for (long row = 0; row < dense.rows; row++)
            memcpy(dense[row], weights + model.encoder_dense->weight + row * dense.columns, 4 * dense.columns);
        multiply<float>(as_is(dense), conv, stored_in(folded));
    }

    void backward(const Matrix<float>& of_folded, float* gradient) const {
        multiply<float>(transposed(dense), of_folded, stored_in(of_conv));
        each_entry(of_conv, [=](long place, float& entry) { gradient[place] = entry; });
        for (long channel = 0; channel < conv.rows; channel++) {
            gradient[model.conv.bias + channel] = of_conv[channel][conv.columns - 1];
            if (model.static_inputs) gradient[model.of_static.bias + channel] = of_conv[channel][conv.columns - 1];
        }
        transpose(conv, conv_transposed);
        multiply<float>(as_is(of_folded), conv_transposed, stored_in(of_dense));
        for (long row = 0; row < dense.rows; row++)
            memcpy(gradient + model.encoder_dense->weight + row * dense.columns, of_dense[row], 4 * dense.columns);
    }
};
