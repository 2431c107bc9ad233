// The functions that Python calls.
#include "encoder.h"
#include "step.h"

template <class Use> void with_step(Arena& arena, const Model& model, Use use) {
#ifdef __AVX512BF16__
    if (model.is_bfloat16) return use(Step<BFloat16>(arena, model));
#endif
    use(Step<float>(arena, model));
}

extern "C" int64_t step_bytes(const Model* model) {
    Arena arena{0};
    with_step(arena, *model, [](auto&&) {});
    return arena.next + 64;
}

// `memory` has `step_bytes`, which were zero before the first step.
extern "C" void step(const Model* model, const Windows* windows, const Slots* slots, char* memory, float* terms) {
    const unsigned control = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(control | 0x8040);  // a dead unit's moments decay to subnormal numbers, which are slow
    Arena arena{(uintptr_t)memory};
    with_step(arena, *model, [&](auto&& step) {
        for (long k = 0; k < slots->count; k++) step.run(*windows, Slot(*model, *slots, k), terms + k, slots->count);
    });
    __builtin_ia32_ldmxcsr(control);
}

extern "C" int64_t encoder_bytes(const Encoder* encoder) {
    Arena arena{0};
    Encoding(arena, *encoder);
    return arena.next + 64;
}

// `memory` has `encoder_bytes` of zeros.
extern "C" void load_encoder(const Encoder* encoder, char* memory, const float* weights) {
    Arena arena{(uintptr_t)memory};
    Encoding(arena, *encoder).load_weights(weights);
}

// (stays, steps, columns) -> (stays, steps, latents)
extern "C" void encode(const Encoder* encoder, char* memory, const float* inputs, const int64_t* shape,
                       float* latents) {
    Arena arena{(uintptr_t)memory};
    Encoding(arena, *encoder).run(inputs, shape[0] * shape[1], shape[1], shape[2], latents);
}
