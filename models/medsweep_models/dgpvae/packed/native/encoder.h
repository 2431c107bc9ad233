// `networks.encode` for one slot: the causal encoder over whole stays, in float32.
#pragma once

#include "network.h"

struct Encoding {
    static constexpr long BLOCK = 16 * TILE_ROWS;  // rows at once

    const Encoder& encoder;
    Network<float> network;

    Encoding(Arena& arena, const Encoder& encoder)
        : encoder(encoder), network(arena, BLOCK, encoder.layers, encoder.widths) {}

    // Each layer's weights, and then its biases.
    void load_weights(const float* weights) {
        for (Layer<float>* layer = network.layers; layer <= &network.last(); layer++) {
            const long inputs = layer->weight.columns, outputs = layer->weight.rows;
            for (long row = 0; row < outputs; row++, weights += inputs) memcpy(layer->weight[row], weights, 4 * inputs);
            memcpy(layer->bias, weights, 4 * outputs);
            weights += outputs;
            transpose(layer->weight, layer->forward_words);
        }
    }

    void run(const float* inputs, long rows, long steps, long columns, float* latents) {
        const long series = encoder.series, taps = encoder.taps, outputs = network.output.columns;
        const long statics = encoder.widths[0] - series * taps;
        for (long first = 0; first < rows; first += BLOCK) {
            const long end = first + BLOCK < rows ? first + BLOCK : rows;
            for (long row = first, step = first % steps; row < end; row++, step = step + 1 < steps ? step + 1 : 0) {
                float* patch = network.first().input[row - first];
                for (long back = taps - 1; back >= 0; back--, patch += series)
                    if (back > step) memset(patch, 0, 4 * series);
                    else memcpy(patch, inputs + (row - back) * columns, 4 * series);
                memcpy(patch, inputs + (row + 1) * columns - statics, 4 * statics);
            }
            network.forward();
            for (long row = first; row < end; row++)
                memcpy(latents + row * outputs, network.output[row - first], 4 * outputs);
        }
    }
};
