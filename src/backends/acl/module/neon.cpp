// Runs networks on CPU cores, with Arm Compute Library's NEON kernels.
#include <arm_compute/runtime/CPP/CPPScheduler.h>
#include <arm_compute/runtime/NEON/NEFunctions.h>
#include <arm_compute/runtime/Scheduler.h>
#include <arm_compute/runtime/Tensor.h>

#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "backends/acl/module/graph.h"

namespace parapipe::acl {
namespace {

/// Lets several teams run at once, each on its own cores. The library has a single scheduler for
/// the whole process, so they would otherwise share one pool of threads. This scheduler takes its
/// place, and forwards each call to the pool that the calling thread has put in `current`.
class ByCluster final : public arm::IScheduler {
 public:
  static inline thread_local arm::IScheduler* current = nullptr;

  void set_num_threads(unsigned) override {}
  unsigned num_threads() const override { return current == nullptr ? 1 : current->num_threads(); }
  void schedule(arm::ICPPKernel* kernel, const Hints& hints) override {
    current->schedule(kernel, hints);
  }
  void schedule_op(arm::ICPPKernel* kernel, const Hints& hints, const arm::Window& window,
                   arm::ITensorPack& tensors) override {
    current->schedule_op(kernel, hints, window, tensors);
  }

 protected:
  void run_workloads(std::vector<Workload>& workloads) override {
    current->run_tagged_workloads(workloads, nullptr);
  }
};

/// Returns the pool of pinned threads for these CPUs. All programs on the same CPUs share it, and
/// it ends with the last of them.
std::shared_ptr<arm::IScheduler> pool_for(const std::vector<int>& cpus) {
  static std::mutex mutex;
  static std::map<std::vector<int>, std::weak_ptr<arm::IScheduler>> pools;
  const std::scoped_lock lock(mutex);
  if (pools.empty()) arm::Scheduler::set(std::make_shared<ByCluster>());
  std::shared_ptr<arm::IScheduler> pool = pools[cpus].lock();
  if (pool) return pool;
  pool = std::make_shared<arm::CPPScheduler>();
  // Setting the affinities also pins the calling thread, so it is done on a temporary one.
  std::thread([&] {
    pool->set_num_threads_with_affinity(cpus.size(), [&](int thread, int) { return cpus[thread]; });
  }).join();
  pools[cpus] = pool;
  return pool;
}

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

class NeonProgram final : public Program {
 public:
  NeonProgram(const Network& network, const std::vector<int>& cpus) : pool_(pool_for(cpus)) {
    ByCluster::current = pool_.get();
    graph_.emplace(network);
    ByCluster::current = nullptr;
  }

  void run(std::span<const Port> inputs, std::span<Port> outputs) override {
    ByCluster::current = pool_.get();
    graph_->run(inputs, outputs);
  }

 private:
  std::shared_ptr<arm::IScheduler> pool_;
  std::optional<Graph<Neon>> graph_;
};

}  // namespace

std::unique_ptr<Program> neon_program(const Network& network, const std::vector<int>& cpus) {
  return std::make_unique<NeonProgram>(network, cpus);
}

}  // namespace parapipe::acl
