#include "report/verdict.h"

#include "base/base.h"

namespace parapipe {
namespace {

bool is_beyond_noise(const Speedup& speedup) { return speedup.is_gain() || speedup.is_loss(); }

std::string against_the_noise(const Speedup& speedup) {
  return fmt::format("{} the noise of {:.0f}%", is_beyond_noise(speedup) ? "beyond" : "within",
                     100 * speedup.noise);
}

Json speedup_json(const Speedup& speedup) {
  return {{"speedup", rounded(speedup.ratio, 4)},
          {"noise", rounded(speedup.noise, 3)},
          {"beyond_noise", is_beyond_noise(speedup)}};
}

const char* headline_of(const Gain& gain) {
  if (gain.latency.is_gain()) return "Faster";
  if (gain.throughput.is_gain()) return "Faster only on a stream";
  return gain.latency.is_loss() ? "Slower" : "No clear gain";
}

std::string verdict_text(const Gain& gain) {
  std::string text = fmt::format(
      "{}: one frame runs {:.2f} times as fast as with {} ({}), and a stream {:.2f} times ({}).",
      headline_of(gain), gain.latency.ratio, gain.baseline, against_the_noise(gain.latency),
      gain.throughput.ratio, against_the_noise(gain.throughput));
  if (const std::optional<Speedup>& over = gain.over_fallback) {
    text += fmt::format(
        " Against an accelerator that leaves the rest to the CPU, it is {:.2f} times ({}).",
        over->ratio, against_the_noise(*over));
  }
  return text;
}

}  // namespace

Json verdict_json(const std::optional<Gain>& gain) {
  if (!gain) {
    return {{"text", "No verdict: the plans were not measured beside the engine's defaults."},
            {"helps_a_session", false}};
  }

  Json verdict = {{"text", verdict_text(*gain)},
                  {"helps_a_session", gain->helps_a_session},
                  {"baseline", gain->baseline},
                  {"latency", speedup_json(gain->latency)},
                  {"throughput", speedup_json(gain->throughput)}};
  if (gain->over_fallback) verdict["over_fallback"] = speedup_json(*gain->over_fallback);
  return verdict;
}

}  // namespace parapipe
