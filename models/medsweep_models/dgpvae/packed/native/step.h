// `Stack.step`, one slot after another: the batch, the losses, their gradients and Adam's update.
#pragma once

#include <initializer_list>

#include "fold.h"
#include "posterior.h"

constexpr float LOG_TWO_PI = 1.83787707f;

struct Slot {
    float *weights, *first_moments, *second_moments;
    int64_t* steps;
    int64_t seed;
    bool is_signed;
    float beta, outcome_weight, rate, clip;
    const float *channel_mask, *whitening, *log_dets;

    Slot(const Model& model, const Slots& all, long k)
        : weights(all.weights + k * model.parameters), first_moments(all.first_moments + k * model.parameters),
          second_moments(all.second_moments + k * model.parameters), steps(all.steps + k), seed(all.seeds[k]),
          is_signed(all.is_signed[k]), beta(all.betas[k]), outcome_weight(all.outcome_weights[k]), rate(all.rates[k]),
          clip(all.clips[k]), channel_mask(all.channel_masks + k * model.latents),
          whitening(all.whitenings + k * model.latents * model.window * model.window),
          log_dets(all.log_dets + k * model.latents) {}
};

template <class Number> struct Step {
    const Model& model;
    const long steps, rows, latents;
    Network<Number> encoder, decoder;
    Fold fold;
    Matrix<float> targets, counted, z, of_z, of_encoded;
    Cell* cells;
    Floats *labels, *of_outcome;
    float *padded, *patch, *gradient;
    double nll, kl, outcome_nll;

    Step(Arena& arena, const Model& model)
        : model(model), steps(model.window), rows(steps * LANES), latents(model.latents),
          encoder(arena, rows, model.encoder_layers, model.encoder_widths),
          decoder(arena, rows, model.decoder_layers, model.decoder_widths),
          fold(arena, model, model.encoder_widths[0], model.encoder_widths[1]), targets(arena, rows, model.variables),
          counted(arena, rows, model.variables), z(arena, rows, latents), of_z(arena, rows, latents),
          of_encoded(arena, rows, 3 * latents), cells(arena.take<Cell>(latents * steps)),
          labels(arena.take<Floats>(steps)), of_outcome(arena.take<Floats>(steps)),
          padded(arena.take<float>((steps + model.conv_width - 1) * model.series)),
          patch(arena.take<float>(model.encoder_widths[0] + LANES)), gradient(arena.take<float>(model.parameters)) {}

    // Calls visit(layer, its first row, how many, their place), for all parameters of the layers.
    template <class Visit> void each_layer(Visit visit) {
        for (long n = 0; n < encoder.count - 1; n++)
            visit(encoder.layers[n], 0, encoder.layers[n].weight.rows, model.encoder_dense[n]);
        visit(encoder.last(), 0, latents, model.mean);
        visit(encoder.last(), latents, 2 * latents, model.bands);
        for (long n = 0; n < decoder.count; n++)
            visit(decoder.layers[n], 0, decoder.layers[n].weight.rows, model.decoder_dense[n]);
    }

    void load_weights(const float* weights) {
        each_layer([&](Layer<Number>& layer, long first, long count, Place place) {
            const long inputs = layer.weight.columns;
            memcpy(layer.bias + first, weights + place.bias, 4 * count);
            for (long row = 0; row < count && &layer != &encoder.first(); row++)
                memcpy(layer.weight[first + row], weights + place.weight + row * inputs, 4 * inputs);
        });
        fold.forward(weights, encoder.first().weight);
        for (Network<Number>* network : {&encoder, &decoder})
            for (long n = 0; n < network->count; n++) network->layers[n].start_step();
        if (model.has_head) {
            memset(gradient + model.head.weight, 0, 4 * 2 * latents);
            memset(gradient + model.head.bias, 0, 4 * 2);
        }
    }

    void store_gradients() {
        each_layer([&](Layer<Number>& layer, long first, long count, Place place) {
            const long inputs = layer.weight.columns;
            memcpy(gradient + place.bias, layer.of_bias + first, 4 * count);
            for (long row = 0; row < count && &layer != &encoder.first(); row++)
                memcpy(gradient + place.weight + row * inputs, layer.of_weight[first + row], 4 * inputs);
        });
        fold.backward(encoder.first().of_weight, gradient);
    }

    void draw(const Windows& windows, uint32_t key, int lane, float share) {
        const long variables = model.variables, series = model.series, seen = model.conv_width * series;
        const long first_row = windows.first_rows[key % windows.count], owner = windows.owners[key % windows.count];
        for (long t = 0; t < steps; t++) {
            const float* values = windows.values + (first_row + t) * variables;
            const uint8_t* observed = (const uint8_t*)windows.observed + (first_row + t) * variables;
            float *step = padded + (model.steps_back + t) * series, *counts = counted[t * LANES + lane];
            memcpy(targets[t * LANES + lane], values, 4 * variables);
            memcpy(step, values, 4 * variables);
            for (long d = variables; d < series; d++) step[d] = observed[d - variables];
            const uint8_t always = !model.skips_unobserved;
            for (long d = 0; d < variables; d++) counts[d] = (observed[d] | always) * share;
            if (model.has_head) labels[t][lane] = windows.labels[windows.has_step_labels ? first_row + t : owner];
        }
        memcpy(patch + seen, windows.static_rows + owner * model.static_inputs, 4 * model.static_inputs);
        patch[seen + model.static_inputs] = 1;
        const long whole = seen / LANES * LANES, rest = encoder.first().input.columns - whole;
        for (long t = 0; t < steps; t++) {
            Number* input = encoder.first().input[t * LANES + lane];
            convert(padded + t * series, input, whole);
            memcpy(patch + whole, padded + t * series + whole, 4 * (seen - whole));
            convert(patch + whole, input + whole, rest);
        }
    }

    void likelihood() {
        Floats twice = {};
        for (long row = 0; row < rows; row++)
            for (long column = 0; column < model.variables; column += LANES) {
                Floats error = load(decoder.output[row] + column) - load(targets[row] + column);
                Floats share = load(counted[row] + column);
                twice += share * (error * error + LOG_TWO_PI);
                store(decoder.last().of_output[row] + column, share * error);
            }
        nll += total(twice) / 2;
    }

    // `outcome.py`'s loss. Its gradient joins the cells'.
    void outcome(const Slot& slot, Floats shares) {
        const float *of_level = slot.weights + model.head.weight, *of_present = of_level + latents;
        const float *bias = slot.weights + model.head.bias, sharpness = model.sharpness;
        Floats levels = {}, cost = {};
        for (long t = 0; t < steps; t++) {
            Floats present = all(bias[1]);
            levels += bias[0];
            for (long j = 0; j < latents; j++) {
                levels += of_level[j] * cells[j * steps + t].mean;
                present += of_present[j] * cells[j * steps + t].mean;
            }
            auto is_known = labels[t] == labels[t];
            Floats label = is_known ? labels[t] : Floats{}, share = (is_known ? shares : Floats{}) / (float)steps;
            Floats output = levels / (float)(t + 1) + present;
            Floats odds = model.is_binary ? output : sharpness * (output - label);
            Floats target = model.is_binary ? label : all(0.5f);
            cost += share * (softplus(odds) - target * odds);
            of_outcome[t] = slot.outcome_weight * share * (sigmoid(odds) - target);
        }
        outcome_nll += total(cost) / (model.is_binary ? 1 : sharpness);

        for (long j = 0; j <= latents; j++) {  // the last is the bias
            Floats by_level = {}, for_level = {}, for_present = {};
            for (long t = steps - 1; t >= 0; t--) {
                by_level += of_outcome[t] / (float)(t + 1);
                Floats input = j < latents ? cells[j * steps + t].mean : all(1);
                for_level += by_level * input, for_present += of_outcome[t] * input;
                if (j < latents) cells[j * steps + t].of_mean += of_level[j] * by_level + of_present[j] * of_outcome[t];
            }
            gradient[j < latents ? model.head.weight + j : model.head.bias] += total(for_level);
            gradient[j < latents ? model.head.weight + latents + j : model.head.bias + 1] += total(for_present);
        }
    }

    // One example in each lane. Those past the batch's end have no share of the loss.
    void add_examples(const Windows& windows, const Slot& slot, long first) {
        const Words keys = example_keys(slot.seed, *slot.steps, first);
        auto channel = [&](long j) { return Channel{cells + j * steps, steps, j, latents, slot.channel_mask[j]}; };
        Floats shares;
        for (int lane = 0; lane < LANES; lane++) {
            shares[lane] = first + lane < model.batch ? 1.f / model.batch : 0;
            draw(windows, keys[first + lane < model.batch ? lane : 0], lane, shares[lane]);
        }
        encoder.forward();
        for (long j = 0; j < latents; j++) {
            channel(j).sample(encoder.output, slot.is_signed, keys, z);
            const float* whitening = slot.whitening + j * steps * steps;
            kl += total(shares * channel(j).kl(whitening, slot.log_dets[j], slot.beta * shares));
        }
        if (model.has_head) outcome(slot, shares);
        for (long row = 0; row < rows; row++) convert(z[row], decoder.first().input[row], latents);
        decoder.forward();
        likelihood();

        decoder.backward();
        multiply<Number>(as_is(decoder.first().of_output), decoder.first().backward_words, stored_in(of_z));
        for (long j = 0; j < latents; j++) channel(j).backward(of_z, of_encoded);
        for (long row = 0; row < rows; row++) convert(of_encoded[row], encoder.last().of_output[row], 3 * latents);
        encoder.backward();
    }

    // `stacked_adam.py`'s. Returns the gradient's norm.
    float update(const Slot& slot) const {
        Floats squares = {};
        for (long at = 0; at < model.parameters; at += LANES) squares += load(gradient + at) * load(gradient + at);
        const double count = ++*slot.steps;
        const float norm = __builtin_sqrtf(total(squares)), within = slot.clip / (norm + 1e-6f);
        const float scale = within > 1 ? 1 : within, rate = slot.rate / (1 - __builtin_pow(model.first_decay, count));
        const float debias = 1 / __builtin_sqrt(1 - __builtin_pow(model.second_decay, count)), epsilon = model.epsilon;
        const float first_gain = 1 - model.first_decay, second_gain = 1 - model.second_decay;
        float *weights = slot.weights, *firsts = slot.first_moments, *seconds = slot.second_moments;
        for (long at = 0, end = model.parameters; at < end; at += LANES) {
            Floats slope = scale * load(gradient + at), first = load(firsts + at), second = load(seconds + at);
            store(firsts + at, first += first_gain * (slope - first));
            store(seconds + at, second += second_gain * (slope * slope - second));
            store(weights + at, load(weights + at) - rate * first / (square_root(second) * debias + epsilon));
        }
        return norm;
    }

    void run(const Windows& windows, const Slot& slot, float* terms, long stride) {
        nll = kl = outcome_nll = 0;
        load_weights(slot.weights);
        for (long first = 0; first < model.batch; first += LANES) add_examples(windows, slot, first);
        store_gradients();
        auto report = [&](float term) { *terms = term, terms += stride; };
        report(nll), report(kl);
        if (model.has_head) report(outcome_nll);
        report(nll + slot.beta * kl + slot.outcome_weight * outcome_nll);
        report(update(slot));
    }
};
