// Runs networks on CPU cores, with Arm Compute Library's NEON kernels.
#include <arm_compute/core/CPP/ICPPKernel.h>
#include <arm_compute/runtime/NEON/NEFunctions.h>
#include <arm_compute/runtime/Scheduler.h>
#include <arm_compute/runtime/Tensor.h>

#include <exception>
#include <mutex>
#include <optional>

#include "backends/acl/module/graph.h"

namespace parapipe::acl {
namespace {

/// Runs the library's loops on our own teams. The library has a single scheduler for the whole
/// process. This one takes its place, and uses the team that the calling thread has put in
/// `current`.
class OnOurTeams final : public arm::IScheduler {
 public:
  struct Assignment {
    /// With none, the calling thread does all the work.
    layers::Team* team;
    unsigned chunks;
  };
  static inline thread_local Assignment current{nullptr, 1};

  static void install() {
    static std::once_flag once;
    std::call_once(once, [] { arm::Scheduler::set(std::make_shared<OnOurTeams>()); });
  }

  void set_num_threads(unsigned /*count*/) override {}
  unsigned num_threads() const override { return current.chunks; }
  void schedule(arm::ICPPKernel* kernel, const Hints& hints) override {
    arm::ITensorPack tensors;
    schedule_common(kernel, hints, kernel->window(), tensors);
  }
  void schedule_op(arm::ICPPKernel* kernel, const Hints& hints, const arm::Window& window,
                   arm::ITensorPack& tensors) override {
    schedule_common(kernel, hints, window, tensors);
  }

 protected:
  // Kernels choose their scratch memory by the thread's number. Where there is a workload for each
  // thread, some also choose their share of the work by it, so each workload gets its own number.
  void run_workloads(std::vector<Workload>& workloads) override {
    const int count = static_cast<int>(workloads.size());
    const int threads = std::min(count, static_cast<int>(current.chunks));
    layers::ChunkErrors errors(count);
    auto run = [&](int chunk, int member) {
      const arm::ThreadInfo thread{count == threads ? chunk : member, threads, &cpu_info()};
      errors.catch_from(chunk, [&] { workloads[chunk](thread); });
    };

    if (current.team == nullptr) {
      for (int chunk = 0; chunk < count; ++chunk) run(chunk, 0);
    } else {
      const auto call = [](void* work, int chunk, int member) {
        (*static_cast<decltype(run)*>(work))(chunk, member);
      };
      current.team->share_out(count, call, &run);
    }
    errors.throw_the_first();
  }
};

/// The `Device` for Graph on the CPU.
struct Neon {
  using Tensor = arm::Tensor;
  using AnyTensor = arm::ITensor;
  using Activation = arm::NEActivationLayer;
  using Add = arm::NEArithmeticAddition;
  using Concat = arm::NEConcatenateLayer;
  using Convolution = arm::NEConvolutionLayer;
  using Permute = arm::NEPermute;
  using Pool = arm::NEPoolingLayer;

  static void write(Tensor& tensor, const float* values) { write_rows(tensor, values); }
  static void read(Tensor& tensor, float* values) { read_rows(tensor, values); }
  static void finish() {}
  static void restore(Tensor&, const std::shared_ptr<void>&) {
    throw std::logic_error("NEON has no device");
  }
  static std::shared_ptr<void> keep(const Tensor&) { throw std::logic_error("NEON has no device"); }
};

class NeonProgram final : public layers::Program {
 public:
  NeonProgram(const Network& network, int chunks) : chunks_(chunks) {
    OnOurTeams::install();
    OnOurTeams::current = {nullptr, chunks_};
    graph_.emplace(network);
  }

  void run(std::span<const Port> inputs, std::span<Port> outputs, layers::Team& team) override {
    OnOurTeams::current = {team.size() > 1 ? &team : nullptr, chunks_};
    graph_->run(inputs, outputs);
  }

 private:
  unsigned chunks_;
  std::optional<Graph<Neon>> graph_;
};

}  // namespace

std::unique_ptr<layers::Program> neon_program(const Network& network, int chunks) {
  return std::make_unique<NeonProgram>(network, chunks);
}

}  // namespace parapipe::acl
