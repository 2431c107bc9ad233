// What Python passes. `arguments.py` has the same fields in the same order, each of 8 bytes.
#pragma once

#include <stdint.h>

constexpr int MOST_LAYERS = 16;

// Where a layer's parameters start in a trial's row of weights.
struct Place {
    int64_t weight, bias;
};

struct Model {
    int64_t is_bfloat16, batch, window, variables, latents;
    int64_t conv_channels, conv_width, steps_back, series, static_inputs;  // series: the values, and the mask if seen
    int64_t skips_unobserved, has_head, is_binary;
    double sharpness, first_decay, second_decay, epsilon;
    int64_t encoder_layers, decoder_layers;
    const int64_t *encoder_widths, *decoder_widths;
    const Place *encoder_dense, *decoder_dense;  // the decoder's output comes last
    Place conv, of_static, mean, bands, head;
    int64_t parameters;  // a multiple of the lanes
};

struct Windows {
    int64_t count, has_step_labels;
    const int64_t *first_rows, *owners;
    const float* values;
    const bool* observed;
    const float *static_rows, *labels;
};

// A `Stack`'s tensors.
struct Slots {
    int64_t count;
    float *weights, *first_moments, *second_moments;
    int64_t* steps;
    const int64_t* seeds;
    const float* betas;
    const bool* is_signed;
    const float *rates, *clips, *outcome_weights, *channel_masks, *whitenings, *log_dets;
};

// A causal encoder, whose first layer takes `taps` steps of the series and then the static inputs.
struct Encoder {
    int64_t series, taps, layers;
    const int64_t* widths;
};
