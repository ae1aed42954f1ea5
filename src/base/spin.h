// Waiting without sleeping, for waits that are shorter than waking a thread would take.
#pragma once

namespace parapipe {

/// Tells the core that this is one step of a spin.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace parapipe
