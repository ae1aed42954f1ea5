#include "backends/acl/acl.h"

#include <atomic>
#include <utility>

#include "backends/acl/translate.h"
#include "backends/engine_message.h"
#include "base/shared_library.h"
#include "onnx/nodes.h"
#include "platform/cpus.h"

namespace parapipe {
namespace {

/// An image that stays on the GPU between two tasks.
struct OnDevice final : NativeValue {
  explicit OnDevice(std::shared_ptr<void> held) : image(std::move(held)) {}
  std::shared_ptr<void> image;
};

/// Calls the module, and turns the library's own exceptions into RunError.
template <typename Work>
auto in_module(Work work) {
  try {
    return work();
  } catch (const std::exception& error) {
    fail("Arm Compute Library: {}", plain_engine_message(error.what()));
  }
}

class AclPiece final : public Piece {
 public:
  AclPiece(std::unique_ptr<acl::Program> program, const PieceRequest& request, MemoryPool& pool)
      : program_(std::move(program)), input_forms_(request.input_forms), pool_(pool) {
    const onnx::GraphProto& graph = request.graph.proto.graph();
    for (int output = 0; output < graph.output_size(); ++output) {
      for (const Form& form : request.output_forms[output]) {
        results_.push_back(
            {output, form.memory, tensor_type_of(graph.output(output).type()).value()});
      }
    }
  }

  void run(std::span<const Value* const> inputs, std::span<Value* const> outputs) override {
    if (cancelled_) fail("cancelled");

    std::vector<acl::Port> given(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (input_forms_[i].memory == Memory::kDevice) {
        given[i].device = dynamic_cast<const OnDevice&>(*inputs[i]->native).image;
      } else {
        given[i].host = inputs[i]->tensor.data<float>();
      }
    }

    std::vector<acl::Port> made(results_.size());
    for (size_t i = 0; i < made.size(); ++i) {
      const Result& result = results_[i];
      if (result.memory != Memory::kHost) continue;
      made[i].host = room_for(*outputs[result.output], result.type, pool_).data<float>();
    }

    in_module([&] { program_->run(given, made); });

    for (size_t i = 0; i < made.size(); ++i) {
      if (results_[i].memory != Memory::kDevice) continue;
      outputs[results_[i].output]->native = std::make_shared<OnDevice>(std::move(made[i].device));
    }
  }

  void cancel() override { cancelled_ = true; }

 private:
  /// One output of the module's program. An output of the piece that is wanted both on the host and
  /// on the GPU is two of these.
  struct Result {
    int output;
    Memory memory;
    TensorType type;
  };

  std::unique_ptr<acl::Program> program_;
  std::vector<Form> input_forms_;
  std::vector<Result> results_;
  MemoryPool& pool_;
  std::atomic<bool> cancelled_ = false;
};

bool is_on_gpu(const EngineChoice& engine) { return engine.device == "opencl"; }

class Acl final : public Backend {
 public:
  explicit Acl(Resources& resources) : resources_(resources) {}

  std::string name() const override { return "acl"; }

  Abilities abilities(const EngineChoice& engine) const override {
    const Memory memory = is_on_gpu(engine) ? Memory::kDevice : Memory::kHost;
    return {.working_form = {Layout::kChannelsLast, memory},
            .keeps_working_form = is_on_gpu(engine)};
  }

  void start() override {
    const Path path = bundled_library("libparapipe_acl.so");
    if (path.empty()) refuse("parapipe was built without it");

    const auto entry = reinterpret_cast<decltype(&parapipe_acl_module)>(
        find_symbol(open_library(path), "parapipe_acl_module"));
    if (entry == nullptr) refuse("{} is not parapipe's module", path.string());
    module_ = entry();
  }

  EngineInfo info() const override { return {module_->version()}; }

  /// Each team that does not divide operators into extra chunks, and the GPU if there is one.
  std::vector<Processor> offer(const std::vector<Processor>& cpus) override {
    std::vector<Processor> offered;
    for (const Processor& cpu : cpus) {
      if (cpu.units.size() > 1 && chunks_of(cpu) == 0) {
        offered.push_back(with_engine(cpu, name(), "neon"));
      }
    }
    if (module_->has_gpu())
      offered.push_back(with_engine({"gpu", "gpu", {"gpu"}}, name(), "opencl"));
    return offered;
  }

  Pieces compile(const CompileRequest& request) override {
    return compile_each(request, [this](const PieceRequest& piece) { return compile_one(piece); });
  }

 private:
  std::unique_ptr<Piece> compile_one(const PieceRequest& piece) {
    const EngineChoice& engine = piece.processor.engine;
    if (!is_on_gpu(engine) && !engine.device.empty() && engine.device != "neon") {
      refuse("Arm Compute Library has the devices 'neon' and 'opencl', and no '{}'", engine.device);
    }

    // The program gives each output once for every form in which it is wanted.
    acl::Network network = acl::translate(piece.graph);
    const std::vector<int> images = std::exchange(network.outputs, {});
    for (int i = 0; i < isize(images); ++i) {
      network.outputs.insert(network.outputs.end(), piece.output_forms[i].size(), images[i]);
    }

    auto program = in_module([&] {
      return is_on_gpu(engine) ? module_->compile_opencl(network)
                               : module_->compile_neon(network, cpus_of(piece.processor));
    });
    return std::make_unique<AclPiece>(std::move(program), piece, resources_.memory);
  }

  Resources& resources_;
  acl::Module* module_ = nullptr;
};

}  // namespace

std::unique_ptr<Backend> make_acl_backend(Resources& resources) {
  return std::make_unique<Acl>(resources);
}

}  // namespace parapipe
