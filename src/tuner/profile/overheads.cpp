// A chain of equal convolutions goes through the real runtime in three ways: as one task, as a task
// for each operator, and changing processor at every operator. The first difference is the cost of
// a task and the second that of a transfer. Two tensor sizes split a transfer into its two terms.
#include "tuner/profile/overheads.h"

#include "base/stats.h"
#include "onnx/builtin.h"
#include "platform/cpus.h"
#include "runtime/measure.h"
#include "runtime/stream.h"

namespace parapipe {
namespace {

constexpr int kLength = 13;
constexpr int kCuts = kLength - 1;
constexpr size_t kSmallBytes = 100'000;
constexpr size_t kLargeBytes = 800'000;
constexpr int kRounds = 5;
constexpr double kLongestTrialMs = 15;
/// On a machine so slow that one figure takes longer, it rests on fewer rounds and on one size.
constexpr double kPatienceMs = 400;
constexpr int kOverheadDigits = 3;

using Pair = std::pair<int, int>;

/// Each operator as a task, on the two processors by turns.
Lane alternating(Pair processors) {
  Lane lane;
  for (int op = 0; op < kLength; ++op) {
    lane.tasks.push_back({op % 2 == 0 ? processors.first : processors.second, {op}, 0});
  }
  return lane;
}

class Chain {
 public:
  Chain(size_t tensor_bytes, const EngineFactory& open_engine, const Machine& machine,
        double trial_ms)
      : model_(convolution_chain(kLength, tensor_bytes)),
        engine_(open_engine(model_)),
        scope_(model_.operator_names(), model_.dag, machine.processors),
        frames_{random_frame(model_.inputs, {}, 0)},
        trial_ms_(trial_ms) {}

  double megabytes() const { return frames_[0].begin()->second.byte_size() / kBytesPerMb; }

  double task_ms(int processor) {
    const Lane cut = alternating({processor, processor});
    return added_ms({cut, uncut_lane(model_.dag, processor)}, {1, -1});
  }

  double transfer_ms(Pair ends) {
    const double on_first = (kCuts / 2.0 + 1) / kLength;
    return added_ms({alternating(ends), alternating({ends.first, ends.first}),
                     alternating({ends.second, ends.second})},
                    {1, -on_first, on_first - 1});
  }

 private:
  /// The weighted sum of the lanes' latencies, for each cut: the median over several rounds.
  double added_ms(const std::vector<Lane>& lanes, const std::vector<double>& weights) {
    std::vector<std::unique_ptr<Pipeline>> pipelines;
    pipelines.reserve(lanes.size());
    for (const Lane& lane : lanes) {
      pipelines.push_back(std::make_unique<Pipeline>(model_, *engine_, scope_, Plan{{lane}}));
      // A team's new threads spin until its first run, and would hold up the other lanes.
      outputs_or_throw(pipelines.back()->take(pipelines.back()->submit(frames_[0])));
    }
    const Deadline patience = Deadline::in_ms(kPatienceMs);
    std::vector<double> sums;
    while (sums.empty() || (isize(sums) < kRounds && !patience.passed())) {
      double& total = sums.emplace_back();
      for (int i = 0; i < isize(lanes); ++i) {
        total +=
            weights[i] * median(measure_trial(*pipelines[i], frames_, {2, trial_ms_}).latencies_ms);
      }
    }
    // Nothing is quicker than reading the clock, so that stands in for what the noise hides.
    const double before_ms = now_ms();
    return std::max(median(sums) / kCuts, now_ms() - before_ms);
  }

  Model model_;
  std::unique_ptr<Engine> engine_;
  PlanScope scope_;
  std::vector<Frame> frames_;
  double trial_ms_;
};

/// Between buffers that do not all fit in a core's own cache, as a model's tensors do not.
double copy_ms_per_mb(int cpu) {
  constexpr int kBuffers = 4;
  constexpr int kCopies = 24;
  std::vector<double> samples;
  run_pinned(cpu, [&] {
    std::vector<std::vector<char>> buffers(kBuffers, std::vector<char>(kLargeBytes, 1));
    for (int round = 0; round < kRounds; ++round) {
      const double began_ms = now_ms();
      for (int i = 0; i < kCopies; ++i) buffers[(i + 1) % kBuffers] = buffers[i % kBuffers];
      samples.push_back((now_ms() - began_ms) / (kCopies * (kLargeBytes / kBytesPerMb)));
    }
  });
  return rounded(median(samples), kOverheadDigits);
}

}  // namespace

void measure_overheads(const EngineFactory& open_engine, const Machine& machine,
                       const Deadline& deadline, const Progress& progress, CostTable& table) {
  // One pair stands for all with the same kinds of processor, in both directions. Another engine
  // hands over through the host's memory, so one partner stands for all of its partners.
  const auto is_plain = [&](int p) { return table.processors[p].engine.is_plain(); };
  const auto kind_of = [&](int a, int b) {
    const auto [low, high] = std::minmax(machine.twin[a], machine.twin[b]);
    if (is_plain(low) && is_plain(high)) return std::tuple(low, high, table.overlap(a, b));
    return std::tuple(kNone, is_plain(high) ? low : high, false);
  };
  const auto if_possible = [&](const auto& measure) {
    try {
      measure();
    } catch (const InputError& error) {
      progress("a hand-over counts as free, since it cannot be measured: {}", error.what());
    }
  };
  std::map<std::tuple<int, int, bool>, Pair> examples;
  for (int a = 0; a < table.processor_count(); ++a) {
    for (int b = 0; b < a; ++b) examples.emplace(kind_of(a, b), Pair(b, a));
  }
  const int trials = kRounds * (6 * isize(examples) + 2 * table.processor_count());
  const double trial_ms = std::min(kLongestTrialMs, deadline.remaining_ms() / (2 * trials));
  Chain small(kSmallBytes, open_engine, machine, trial_ms);
  Chain large(kLargeBytes, open_engine, machine, trial_ms);

  for (int p = 0; p < table.processor_count(); ++p) {
    Processor& processor = table.processors[p];
    const Processor& twin = table.processors[machine.twin[p]];
    const bool is_first = machine.twin[p] == p;
    if_possible([&] {
      processor.task_ms = is_first ? rounded(small.task_ms(p), kOverheadDigits) : twin.task_ms;
    });
    processor.copy_ms_per_mb =
        is_first ? copy_ms_per_mb(leading_cpu(processor)) : twin.copy_ms_per_mb;
  }
  std::map<std::tuple<int, int, bool>, Link> links;
  for (const auto& [kind, ends] : examples) {
    if_possible([&] {
      const Deadline patience = Deadline::in_ms(2 * kPatienceMs);
      const double small_ms = small.transfer_ms(ends);
      const double large_ms = patience.passed() ? small_ms : large.transfer_ms(ends);
      const double slope =
          std::max(0.0, (large_ms - small_ms) / (large.megabytes() - small.megabytes()));
      links[kind] = {rounded(std::max(0.0, small_ms - slope * small.megabytes()), kOverheadDigits),
                     rounded(slope, kOverheadDigits)};
    });
  }
  for (int a = 0; a < table.processor_count(); ++a) {
    for (int b = 0; b < table.processor_count(); ++b) {
      if (a != b) table.links[a][b] = links[kind_of(a, b)];
    }
  }
}

}  // namespace parapipe
