// The functions that Python calls.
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
