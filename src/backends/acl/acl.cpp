#include "backends/acl/acl.h"

#include <atomic>

#include "backends/acl/translate.h"
#include "base/shared_library.h"
#include "onnx/nodes.h"
#include "platform/cpus.h"

namespace parapipe {
namespace {

struct OnDevice final : NativeValue {
  explicit OnDevice(std::shared_ptr<void> held) : image(std::move(held)) {}
  std::shared_ptr<void> image;
};

/// The module throws the library's own exceptions.
template <typename Work>
auto in_module(Work work) {
  try {
    return work();
  } catch (const std::exception& error) {
    fail("Arm Compute Library: {}", error.what());
  }
}

class AclPiece final : public Piece {
 public:
  AclPiece(std::unique_ptr<acl::Program> program, const onnx::GraphProto& graph,
           std::vector<bool> stays)
      : program_(std::move(program)),
        stays_(std::move(stays)),
        inputs_(graph.input_size()),
        outputs_(graph.output_size()) {
    for (const auto& output : graph.output())
      types_.push_back(tensor_type_of(output.type()).value());
  }

  void run(std::span<const Value* const> inputs, std::span<Value* const> outputs) override {
    if (cancelled_) fail("cancelled");
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto* held = dynamic_cast<const OnDevice*>(inputs[i]->native.get());
      inputs_[i] = held != nullptr ? acl::Port{nullptr, held->image}
                                   : acl::Port{inputs[i]->tensor.data<float>()};
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs_[i] = {stays_[i] ? nullptr : room_for(*outputs[i], types_[i]).data<float>()};
    }
    in_module([&] { program_->run(inputs_, outputs_); });
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (stays_[i]) *outputs[i] = {{}, std::make_shared<OnDevice>(std::move(outputs_[i].device))};
    }
    std::ranges::fill(inputs_, acl::Port{});
  }

  void cancel() override { cancelled_ = true; }

 private:
  std::unique_ptr<acl::Program> program_;
  std::vector<bool> stays_;
  std::vector<TensorType> types_;
  std::vector<acl::Port> inputs_;
  std::vector<acl::Port> outputs_;
  std::atomic<bool> cancelled_ = false;
};

class Acl final : public Backend {
 public:
  explicit Acl(acl::Module& module) : module_(module) {}

  std::string version() const override { return module_.version(); }

  std::vector<Processor> offer(const std::vector<Processor>& cpus) override {
    std::vector<Processor> offered;
    for (const Processor& cpu : cpus) {
      if (cpu.units.size() > 1 && chunks_of(cpu) == 0)
        offered.push_back(driven_by("acl", "neon", cpu));
    }
    if (module_.has_gpu()) offered.push_back(driven_by("acl", "opencl", {"gpu", "gpu", {"gpu"}}));
    return offered;
  }

  std::unique_ptr<Piece> compile(const OnnxModel& piece, const Processor& processor,
                                 const std::vector<bool>& stays) override {
    const std::string& device = processor.engine.device;
    const bool is_gpu = device == "opencl";
    if (!is_gpu && !device.empty() && device != "neon") {
      refuse("Arm Compute Library has the devices 'neon' and 'opencl', and no '{}'", device);
    }
    const acl::Network network = acl::translate(piece);
    auto program = in_module([&] {
      return is_gpu ? module_.compile_opencl(network)
                    : module_.compile_neon(network, cpus_of(processor));
    });
    return std::make_unique<AclPiece>(std::move(program), piece.proto.graph(),
                                      is_gpu ? stays : std::vector<bool>(stays.size(), false));
  }

 private:
  acl::Module& module_;
};

}  // namespace

std::unique_ptr<Backend> open_acl() {
  const Path path = bundled_library("libparapipe_acl.so");
  if (path.empty()) refuse("parapipe was built without it");
  const auto entry = reinterpret_cast<decltype(&parapipe_acl_module)>(
      find_symbol(open_library(path), "parapipe_acl_module"));
  if (entry == nullptr) refuse("{} is not parapipe's module", path.string());
  return std::make_unique<Acl>(*entry());
}

}  // namespace parapipe
